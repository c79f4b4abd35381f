//! What a pod's labels and annotations say of it: ours, and those of Spark, Ray, Flink and other
//! queue systems.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Deserialize;

use super::{FieldError, Pod, keys, schema::MAX_GANG, to_time};
use crate::{
    Name,
    nodes::Labels,
    queues::Identity,
    scheduler::{GangTag, Owner, Tenancy},
    time::Time,
};

const AUTHENTICATED: &str = "system:authenticated";
const YUNIKORN_GROUPS: &str = "yunikorn.apache.org/task-groups";
/// The key that names a gang and the key that gives its size, for each system that puts both on the
/// pod.
const GANG_KEYS: [(&str, &str); 5] = [
    (keys::GANG, keys::GANG_SIZE),
    (
        "kueue.x-k8s.io/pod-group-name",
        "kueue.x-k8s.io/pod-group-total-count",
    ),
    (
        "pod-group.scheduling.sigs.k8s.io/name",
        "pod-group.scheduling.sigs.k8s.io/min-available",
    ),
    (
        "scheduling.k8s.io/group-name",
        "scheduling.volcano.sh/group-min-member",
    ),
    (
        "gang.scheduling.koordinator.sh/name",
        "gang.scheduling.koordinator.sh/min-available",
    ),
];

pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn controller(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata
        .owner_references
        .as_ref()?
        .iter()
        .find(|owner| owner.controller == Some(true))
}

pub fn to_labels(map: &BTreeMap<String, String>) -> Labels {
    map.iter()
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

pub fn time_in(metadata: &ObjectMeta, key: &str) -> Option<Time> {
    annotation(metadata, key)?.parse().ok().map(to_time)
}

/// `creationTimestamp` has whole seconds, too coarse to order a burst by.
pub fn submitted(metadata: &ObjectMeta) -> Time {
    time_in(metadata, keys::SUBMITTED)
        .or(metadata
            .creation_timestamp
            .as_ref()
            .map(|time| to_time(time.0)))
        .unwrap_or_default()
}

/// The submitter that the webhook recorded on an object.
pub fn recorded_identity(metadata: &ObjectMeta) -> Option<Identity> {
    let groups =
        annotation(metadata, keys::GROUPS).and_then(|groups| serde_json::from_str(groups).ok());
    Some(identity(
        annotation(metadata, keys::USER)?,
        groups.unwrap_or_default(),
    ))
}

/// The annotations from which [`recorded_identity`] reads `who` back.
pub fn identity_record(who: &Identity) -> BTreeMap<&'static str, String> {
    let groups: Vec<_> = who
        .groups
        .iter()
        .filter(|group| *group != AUTHENTICATED)
        .collect();
    let groups =
        (!groups.is_empty()).then(|| (keys::GROUPS, serde_json::json!(groups).to_string()));
    [(keys::USER, who.user.to_string())]
        .into_iter()
        .chain(groups)
        .collect()
}

pub fn identity(user: &str, mut groups: Vec<Name>) -> Identity {
    groups.retain(|group| group != AUTHENTICATED);
    groups.push(AUTHENTICATED.into());
    Identity {
        user: user.into(),
        groups,
    }
}

pub fn service_account_identity(namespace: &str, name: &str) -> Identity {
    let groups = vec![
        "system:serviceaccounts".into(),
        format!("system:serviceaccounts:{namespace}").into(),
    ];
    identity(&format!("system:serviceaccount:{namespace}:{name}"), groups)
}

impl Pod {
    /// Reads a pod's place in its queue. `stamped` says that the webhook recorded its application
    /// and role, which then outrank other systems' labels, which a tenant can change.
    pub fn tenancy(&self, queue: Name, who: Arc<Identity>, stamped: bool) -> Tenancy {
        let stamp = |key| self.annotation(key);
        let (app, driver) = if stamped {
            (
                stamp(keys::ASSIGNED_APP),
                stamp(keys::ASSIGNED_ROLE).is_some(),
            )
        } else {
            (self.app(), self.is_driver())
        };
        let app = Name::from(app.unwrap_or(self.name()));
        let assigned = stamp(keys::ASSIGNED_PRIORITY).and_then(|priority| priority.parse().ok());
        let class_priority = self.spec.priority.unwrap_or(0);
        let gang = self
            .gang()
            .ok()
            .flatten()
            .filter(|_| stamp(keys::UNGANGED).is_none())
            .map(|(name, size)| {
                Box::new(GangTag {
                    name: name.map_or_else(|| app.clone(), Name::from),
                    size,
                })
            });
        Tenancy {
            queue,
            named: self.label(keys::QUEUE).map(Name::from),
            who,
            app,
            service_account: self.service_account().into(),
            driver,
            gang,
            priority: assigned
                .or(self.own_priority().ok().flatten())
                .unwrap_or(class_priority),
            priority_assigned: assigned.is_some(),
            class_priority,
            protected: self.label(keys::PREEMPTIBLE) == Some("false"),
            ask: self.label(keys::ASK).map(Name::from),
            killed: stamp(keys::KILLED).is_some(),
            owner: match self.controller() {
                Some(owner) if owner.kind == "Job" && owner.api_version == "batch/v1" => {
                    Owner::Job(owner.name.as_str().into())
                }
                _ if self.replica_owner().is_some() => Owner::Replicas,
                _ => Owner::Nobody,
            },
        }
    }

    /// Finds a label of ours that cannot mean anything.
    pub fn check_markers(&self) -> Result<(), FieldError> {
        self.gang()?;
        self.own_priority()?;
        let choices: [(&str, &[&str]); 2] = [
            (keys::ROLE, &["driver", "executor", "worker"]),
            (keys::PREEMPTIBLE, &["true", "false"]),
        ];
        for (key, choices) in choices {
            if let Some(value) = self.label(key).filter(|value| !choices.contains(value)) {
                return Err(FieldError::new(
                    format!("label {key}"),
                    value,
                    format!("must be one of {}", choices.join(", ")),
                ));
            }
        }
        match self.label(keys::GANG) {
            Some(name) if self.marker(keys::GANG_SIZE).is_none() => Err(FieldError::new(
                format!("label {}", keys::GANG),
                name,
                format!("needs the label {} too", keys::GANG_SIZE),
            )),
            _ => Ok(()),
        }
    }

    /// Its application, unless it is one by itself.
    pub fn app(&self) -> Option<&str> {
        let flink = self.label("app").filter(|_| self.is_flink());
        let own = [
            keys::APP,
            "spark-app-selector",
            "ray.io/cluster",
            "jobset.sigs.k8s.io/jobset-name",
            "yunikorn.apache.org/app-id",
        ];
        let gang = || self.gang().ok().flatten().and_then(|(name, _)| name);
        let owner = || self.controller().map(|owner| owner.name.as_str());
        own.iter()
            .find_map(|key| self.label(key))
            .or(flink)
            .or_else(gang)
            .or(self.label(keys::ASK))
            .or_else(owner)
    }

    /// The name that its submitter gave to its application, which placement rules go by.
    pub fn app_title(&self) -> &str {
        self.label(keys::APP)
            .or(self.label("spark-app-name"))
            .or(self.app())
            .unwrap_or(self.name())
    }

    pub fn is_driver(&self) -> bool {
        self.label(keys::ROLE) == Some("driver")
            || self.label("spark-role") == Some("driver")
            || self.label("ray.io/node-type") == Some("head")
            || (self.is_flink() && self.label("component") == Some("jobmanager"))
    }

    /// Whether the chart sends it to the mutating webhook even outside a managed namespace.
    pub fn has_worker_label(&self) -> bool {
        [
            ("spark-role", "executor"),
            ("ray.io/node-type", "worker"),
            ("component", "taskmanager"),
        ]
        .into_iter()
        .any(|(key, value)| self.label(key) == Some(value))
    }

    pub fn own_priority(&self) -> Result<Option<i32>, FieldError> {
        let parse = |text: &str| {
            text.parse().map_err(|_| {
                FieldError::new(
                    format!("label {}", keys::PRIORITY),
                    text,
                    "is not a whole number of at most 2147483647",
                )
            })
        };
        self.label(keys::PRIORITY).map(parse).transpose()
    }

    /// Its gang's name, if that is not its application's, and size.
    pub fn gang(&self) -> Result<Option<(Option<&str>, usize)>, FieldError> {
        let stated = GANG_KEYS
            .iter()
            .find_map(|(name, size)| Some((self.marker(name), *size, self.marker(size)?)));
        let (name, key, text, size) = match (stated, self.annotation(YUNIKORN_GROUPS)) {
            (Some((name, key, text)), _) => (name, key, text, text.parse().ok()),
            (None, Some(groups)) => (None, YUNIKORN_GROUPS, groups, self.yunikorn_size(groups)),
            (None, None) => return Ok(None),
        };
        let size = size.filter(|size| (1..=MAX_GANG).contains(size));
        let size = size.ok_or_else(|| {
            FieldError::new(
                key,
                text,
                format!("does not give a gang size from 1 to {MAX_GANG}"),
            )
        })?;
        // Such a driver creates its workers itself, so they cannot exist before it runs.
        let creates_workers =
            self.label("spark-role") == Some("driver") || (self.is_flink() && self.is_driver());
        Ok((size > 1 && !creates_workers).then_some((name, size)))
    }

    fn yunikorn_size(&self, groups: &str) -> Option<usize> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct TaskGroup {
            name: String,
            min_member: u32,
        }
        let mut groups: Vec<TaskGroup> = serde_json::from_str(groups).ok()?;
        if let Some(own) = self
            .annotation("yunikorn.apache.org/task-group-name")
            .filter(|_| self.label("spark-role").is_some())
        {
            groups.retain(|group| group.name == own);
        }
        Some(groups.iter().map(|group| group.min_member as usize).sum())
    }

    fn marker(&self, key: &str) -> Option<&str> {
        self.label(key).or_else(|| self.annotation(key))
    }

    fn is_flink(&self) -> bool {
        self.label("type") == Some("flink-native-kubernetes")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gang(metadata: &str) -> Option<(String, usize)> {
        let pod: Pod = serde_yaml::from_str(&format!("metadata: {{name: p, {metadata}}}")).unwrap();
        pod.tenancy("root".into(), Arc::default(), false)
            .gang
            .map(|gang| (gang.name.into(), gang.size))
    }

    #[test]
    fn every_marker_that_states_a_size_makes_a_gang() {
        let groups = r#"yunikorn.apache.org/task-groups: '[{"name":"a","minMember":1},{"name":"b","minMember":2}]'"#;
        for metadata in [
            "labels: {yarnq.io/app: g, yarnq.io/gang-size: '3'}",
            "labels: {kueue.x-k8s.io/pod-group-name: g}, annotations: {kueue.x-k8s.io/pod-group-total-count: '3'}",
            "labels: {pod-group.scheduling.sigs.k8s.io/name: g, pod-group.scheduling.sigs.k8s.io/min-available: '3'}",
            "annotations: {scheduling.k8s.io/group-name: g, scheduling.volcano.sh/group-min-member: '3'}",
            &format!("labels: {{yunikorn.apache.org/app-id: g}}, annotations: {{{groups}}}"),
        ] {
            assert_eq!(gang(metadata), Some(("g".into(), 3)), "{metadata}");
        }
    }

    #[test]
    fn a_spark_driver_is_never_ganged() {
        let spark = |role| {
            gang(&format!(
                "labels: {{spark-app-selector: s, spark-role: {role}, yarnq.io/gang-size: '4'}}"
            ))
        };
        assert_eq!(
            (spark("driver"), spark("executor")),
            (None, Some(("s".into(), 4)))
        );
    }
}
