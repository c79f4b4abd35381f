//! Says why each scheduler setting that nothing read does not carry over.

use super::{NoteKind, Notes, capacity::PREFIX, draft::Draft, properties::Properties};
use crate::queues::path;

const SCHEDULING: [&str; 12] = [
    "yarn.scheduler.",
    "yarn.resource-types",
    "yarn.nodemanager.resource-type.",
    "yarn.nodemanager.resource.",
    "yarn.nodemanager.resource-plugins",
    "yarn.resourcemanager.scheduler.class",
    "yarn.resourcemanager.scheduler.monitor.",
    "yarn.resourcemanager.monitor.",
    "yarn.node-labels.",
    "yarn.acl.enable",
    "yarn.admin.acl",
    "yarn.cluster.max-application-priority",
];

const NO_PLACEMENT: &str = "kube-scheduler chooses nodes";
const NO_HEARTBEATS: &str = "there are no heartbeats: pods are released as soon as there is room";

/// A part of a name, the value at which the setting does nothing, and why it does not carry over
/// otherwise.
const KNOWN: [(&str, Option<&str>, &str); 33] = [
    (
        "configuration.store",
        Some("file"),
        "YARN kept its queues in that store, so the XML may be stale; export them from /ws/v1/cluster/scheduler-conf",
    ),
    (
        "queue-placement-rules",
        None,
        "the rules are those of the mappings, in their order",
    ),
    (
        "increment-allocation",
        None,
        "the CapacityScheduler rounds to the minimum, so YARN ignored it too",
    ),
    ("rack-locality-additional-delay", Some("-1"), NO_PLACEMENT),
    ("locality", None, NO_PLACEMENT),
    ("multi-node", None, NO_PLACEMENT),
    ("per-node-heartbeat", None, NO_HEARTBEATS),
    ("schedule-asynchronously", None, NO_HEARTBEATS),
    ("assign", None, NO_HEARTBEATS),
    ("continuous-scheduling", None, NO_HEARTBEATS),
    ("interval", None, "yarnq acts on changes as they come"),
    (
        "acl_application_max_priority",
        Some("*"),
        "spec.apps.maxPriority is the same for every user",
    ),
    (
        "default-application-priority",
        Some("0"),
        "a pod's default is its Kubernetes priority",
    ),
    (
        "default-application-lifetime",
        Some("-1"),
        "only spec.apps.maxLifetime exists",
    ),
    (
        "enable-size-based-weight",
        Some("false"),
        "Fair goes by dominant share alone",
    ),
    (
        "sizebasedweight",
        Some("false"),
        "Fair goes by dominant share alone",
    ),
    (
        "application.fail-fast",
        Some("false"),
        "an application keeps a queue that is deleted",
    ),
    (
        "intra-queue-preemption",
        None,
        "spec.preemption covers preemption inside a queue and between queues alike",
    ),
    (
        "preemption",
        None,
        "preemption evicts just what lets a waiting pod start, and needs no tuning",
    ),
    (
        "scheduler.monitor.policies",
        None,
        "there is one preemption policy",
    ),
    (
        "reserv",
        Some("false"),
        "there are no advance reservations; a ContainerAsk holds room from now on",
    ),
    ("parent-template", None, "only leaves are auto-created"),
    (
        "queue-auto-removal",
        Some("true"),
        "an idle auto-created queue is always removed; see spec.autoCreate.removeAfter",
    ),
    (
        "-template.",
        None,
        "auto-creation is not enabled on that queue, or templates have no such setting",
    ),
    (
        "auto-create-child-queue.",
        None,
        "auto-created queues that sum to too much are scaled down",
    ),
    (
        "workflow-priority-mappings",
        Some("false"),
        "label the pods with yarnq.io/priority",
    ),
    (
        "max-parallel-apps",
        None,
        "spec.users.maxRunningApps is the same for every user",
    ),
    ("allow-zero-capacity-sum", None, "any sum is allowed"),
    (
        "queue-mappings",
        None,
        "mapping-rule-format is json, so YARN ignored it too",
    ),
    (
        "mapping-rule-json",
        None,
        "mapping-rule-format is not json, so YARN ignored it too",
    ),
    (
        "yarn.nodemanager.",
        None,
        "nodes report their own resources; for GPUs, install the device plugin",
    ),
    (
        "yarn.node-labels.",
        Some("true"),
        "a partition is a node label, yarnq.io/partition",
    ),
    (
        "yarn.scheduler.fair.",
        None,
        "it is for the FairScheduler, and has no equivalent or was not in use",
    ),
];

const QUEUE_KEYS: [&str; 22] = [
    "queues",
    "capacity",
    "maximum-capacity",
    "maximum-allocation",
    "maximum-allocation-mb",
    "maximum-allocation-vcores",
    "minimum-user-limit-percent",
    "user-limit-factor",
    "maximum-applications",
    "maximum-am-resource-percent",
    "max-parallel-apps",
    "maximum-application-lifetime",
    "state",
    "acl_submit_applications",
    "acl_administer_queue",
    "priority",
    "ordering-policy",
    "disable_preemption",
    "accessible-node-labels",
    "default-node-label-expression",
    "queue-mappings",
    "resource-calculator",
];

/// The rest of Hadoop's configuration is passed over without a word.
pub(super) fn concerns_scheduling(name: &str) -> bool {
    SCHEDULING.iter().any(|prefix| name.starts_with(prefix))
        || (name.starts_with("yarn.") && name.contains(".root."))
}

pub(super) fn report(properties: &Properties, draft: &Draft, fair: bool, notes: &mut Notes) {
    for (name, property) in properties.under("").filter(|(name, property)| {
        !property.used.get() && !property.value.is_empty() && concerns_scheduling(name)
    }) {
        let key = name.strip_prefix(PREFIX);
        let mut prefixes =
            std::iter::successors(key.and_then(path::parent), |prefix| path::parent(prefix));
        let queue = prefixes
            .find(|prefix| path::is_within(prefix, path::ROOT) && draft.find(prefix).is_some());
        let own = key.map_or(name, |key| {
            queue.map_or(key, |queue| &key[queue.len() + 1..])
        });
        let first = own.split('.').next().unwrap_or_default();
        let is_setting = QUEUE_KEYS.contains(&first)
            || [
                "auto-",
                "leaf-queue-template",
                "intra-queue",
                "user-settings",
            ]
            .iter()
            .any(|start| first.starts_with(start));
        let why = match KNOWN.iter().find(|(part, ..)| own.contains(part)) {
            _ if key.is_some() && fair => "the FairScheduler is the one in use".into(),
            _ if queue.is_some() && own.contains('.') && !is_setting => {
                format!("no `queues` list names the queue {first}, so YARN ignored it too")
            }
            Some((_, inert, _)) if *inert == Some(property.text()) => continue,
            Some((.., why)) => (*why).into(),
            None if queue.is_some() && first == "accessible-node-labels" => {
                "no queue may use that node label, or it has no such setting".into()
            }
            None if queue.is_some() && QUEUE_KEYS.contains(&own) => {
                "it has an effect only on a leaf, in YARN too".into()
            }
            None if queue.is_none()
                && key
                    .and_then(path::parent)
                    .is_some_and(|queue| draft.find(queue).is_some()) =>
            {
                format!(
                    "YARN ignored it too, since a queue's key starts with its full path; did you mean {PREFIX}root.{own}?"
                )
            }
            None => format!(
                "neither YARN nor yarnq has such a setting, as far as this importer knows{}",
                suggestion(own, &QUEUE_KEYS)
            ),
        };
        notes.add(NoteKind::Dropped, property, why);
    }
}

pub(super) fn suggestion(typed: &str, known: &[&str]) -> String {
    let distances = known.iter().filter(|_| typed.len() < 100).map(|known| {
        (
            strsim::osa_distance(&typed.to_lowercase(), &known.to_lowercase()),
            known,
        )
    });
    distances
        .min()
        .filter(|(distance, _)| *distance <= 3)
        .map_or_default(|(_, known)| format!("; did you mean {known}?"))
}
