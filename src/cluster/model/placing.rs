//! Who a new pod belongs to and where it goes. Nothing that the pod says of its user is believed,
//! only who the API server says is creating it.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Model;
use crate::{
    Name,
    api::{FieldError, Pod, from_time, keys, markers, parse_uid, schema::MAX_RESOURCES},
    nodes::Labels,
    queues::{Identity, PlacementError, ProxyUser, Submission},
    resources::Amounts,
    scheduler::{Cause, Claims, Demand, PodInfo, PodUid, Reason, Request, Tenancy},
    time::Time,
};

/// A pod outlasts a preemption, a kill or its lifetime by its grace period. The chart holds
/// deletions to the same.
const LONGEST_GRACE_SECONDS: i64 = 86_400;
/// The chart lets a pod with no longer a grace period than this be deleted by force.
const SHORT_GRACE_SECONDS: i64 = 60;

/// Who is creating a pod.
#[derive(Clone, Default)]
pub struct Creator {
    pub who: Identity,
    /// The pod to which the creator's token is bound.
    pub from_pod: Option<PodUid>,
    /// One of Kubernetes' workload controllers is creating it, and `who` is the submitter of the
    /// workload.
    pub by_controller: bool,
}

/// What the webhook records on a pod.
#[derive(Debug, PartialEq)]
pub struct Stamp {
    pub queue: Name,
    pub who: Identity,
    app: Option<Name>,
    driver: bool,
    unganged: bool,
    priority: Option<i32>,
    app_started: Option<Time>,
}

impl Stamp {
    pub fn annotations(&self, now: Time) -> BTreeMap<&'static str, String> {
        let optional = [
            (keys::ASSIGNED_APP, self.app.as_ref().map(Name::to_string)),
            (keys::ASSIGNED_ROLE, self.driver.then(|| "driver".into())),
            (keys::UNGANGED, self.unganged.then(|| "true".into())),
            (
                keys::ASSIGNED_PRIORITY,
                self.priority.map(|priority| priority.to_string()),
            ),
            (
                keys::APP_STARTED,
                self.app_started
                    .map(|started| from_time(started).to_string()),
            ),
        ];
        let mut annotations = markers::identity_record(&self.who);
        annotations.extend([
            (keys::ASSIGNED_QUEUE, self.queue.to_string()),
            (keys::SUBMITTED, from_time(now).to_string()),
        ]);
        annotations.extend(
            optional
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?))),
        );
        annotations
    }

    /// The pod as it will be once stamped.
    pub fn tenancy(&self, pod: &Pod) -> Tenancy {
        let own = pod.tenancy(self.queue.clone(), Arc::new(self.who.clone()), false);
        let priority = self
            .priority
            .or(pod.own_priority().ok().flatten())
            .unwrap_or(own.class_priority);
        Tenancy {
            app: self.app.clone().unwrap_or(own.app),
            priority,
            ..own
        }
    }
}

impl From<FieldError> for Reason {
    fn from(error: FieldError) -> Reason {
        Cause::InvalidPod.because(format!("{error}."))
    }
}

impl From<PlacementError> for Reason {
    fn from(error: PlacementError) -> Reason {
        let cause = match error {
            PlacementError::Rejected(..) => Cause::AccessDenied,
            _ => Cause::UnknownQueue,
        };
        cause.because(error.to_string())
    }
}

impl Model {
    /// The person that a trusted proxy names in one of `places`, or else the creator.
    pub fn person<'a>(
        &self,
        creator: &Identity,
        places: impl IntoIterator<Item = &'a ObjectMeta>,
    ) -> Identity {
        let named = self.proxy(creator).and_then(|proxy| {
            places.into_iter().find_map(|metadata| {
                let read = |key: &str| {
                    markers::annotation(metadata, key)
                        .or(markers::label(metadata, key))
                        .filter(|text| !text.is_empty())
                };
                let groups = proxy
                    .groups_from
                    .as_deref()
                    .and_then(read)
                    .into_iter()
                    .flat_map(|groups| groups.split(','));
                Some(markers::identity(
                    read(&proxy.user_from)?,
                    groups.map(|group| group.trim().into()).collect(),
                ))
            })
        });
        named.unwrap_or_else(|| creator.clone())
    }

    /// The managed driver on whose behalf `creator` is creating `pod`, if there is one.
    pub fn driver_of(&self, namespace: &str, pod: &Pod, creator: &Creator) -> Option<&PodInfo> {
        let owners = pod.metadata.owner_references.iter().flatten();
        let owners = owners
            .filter(|owner| owner.kind == "Pod")
            .map(|owner| parse_uid(&owner.uid));
        let named = creator.from_pod.into_iter().chain(owners);
        let named = named.filter_map(|uid| self.core.find_pod(uid));
        let apps = pod
            .app()
            .into_iter()
            .flat_map(|app| self.core.apps_named(namespace, app));
        let of_app = apps.filter_map(|app| self.core.driver_of(app));

        let unnamed_by_proxy = self.proxy(&creator.who).is_some()
            && self.person(&creator.who, [&pod.metadata]) == creator.who;
        named
            .chain(of_app)
            .map(|driver| &driver.info)
            .find(|driver| {
                let Some(tenancy) = driver.tenancy().filter(|tenancy| tenancy.driver) else {
                    return false;
                };
                let account =
                    markers::service_account_identity(namespace, &tenancy.service_account);
                let by_its_account = account.user == creator.who.user
                    && !creator.by_controller
                    && creator.from_pod.is_none_or(|from| from == driver.uid);
                let by_its_user = tenancy.who.user == creator.who.user || unnamed_by_proxy;
                driver.namespace == namespace
                    && (by_its_account || (by_its_user && !pod.is_driver()))
            })
    }

    pub fn stamp(&self, namespace: &str, pod: &Pod, creator: &Creator) -> Result<Stamp, Reason> {
        pod.check_markers()?;
        let driver = self
            .driver_of(namespace, pod, creator)
            .and_then(PodInfo::tenancy);
        let who = match driver {
            Some(driver) => Identity::clone(&driver.who),
            None if creator.by_controller => creator.who.clone(),
            None => self.person(&creator.who, [&pod.metadata]),
        };
        let app = match driver {
            Some(driver) if !pod.is_driver() && pod.label(keys::APP).is_none() => {
                Some(driver.app.clone())
            }
            _ => pod.app().map(Name::from),
        };
        let unganged = matches!(pod.gang(), Ok(Some(_)))
            && self
                .jobs
                .precedent(pod)
                .is_some_and(|job| job.any_succeeded);
        let mut stamp = Stamp {
            queue: Name::default(),
            who,
            app,
            driver: pod.is_driver(),
            unganged,
            priority: None,
            app_started: None,
        };
        let named = pod.label(keys::QUEUE);
        if let Some((earlier, started)) = self.precedent(namespace, pod, creator, &stamp) {
            if earlier.killed {
                return Err(
                    Cause::Killed.because(format!("its application {} was killed.", earlier.app))
                );
            }
            let inherits = earlier.driver
                && earlier.priority != earlier.class_priority
                && pod.label(keys::PRIORITY).is_none();
            stamp.priority = (earlier.priority_assigned || inherits).then_some(earlier.priority);
            stamp.queue = earlier.queue.clone();
            stamp.app_started = started;
            return Ok(stamp);
        }
        let has_rules = !self.core.tree().cluster.rules.is_empty();
        let labels = match &pod.metadata.labels {
            Some(labels) if has_rules => markers::to_labels(labels),
            _ => Labels::new(),
        };
        let base = self.submission(namespace, &stamp.who, named);
        let submission = Submission {
            service_account: pod.service_account(),
            app: pod.app_title(),
            labels: &labels,
            ..base
        };
        stamp.queue = self.core.tree().place(&submission)?.path.clone();
        Ok(stamp)
    }

    /// Whether the pod carries on a Job that was accepted in the same queue.
    pub fn continues_job(&self, pod: &Pod, tenancy: &Tenancy) -> bool {
        self.jobs.precedent(pod).is_some_and(|job| {
            job.tenancy.queue == tenancy.queue && job.tenancy.who.user == tenancy.who.user
        })
    }

    /// The pod's demand, with aliases renamed and with `devices`.
    pub fn demand_of(&self, pod: &Pod, devices: &Amounts) -> Result<Arc<Demand>, Reason> {
        let own = self.core.types().canonical_amounts(&pod.request());
        let request = own.plus(devices);
        if request.asked().count() > MAX_RESOURCES {
            return Err(Cause::InvalidPod.because(format!(
                "it asks for more than {MAX_RESOURCES} different resources."
            )));
        }
        check_grace(pod)?;
        Ok(Arc::new(pod.demand(request)))
    }

    /// The claims that bear on when a pod that does not exist yet would start.
    pub fn claims_of(&self, pod: &Pod) -> Claims {
        let mut claims = Claims::default();
        if self.volumes.are_known() {
            claims.volumes.extend(pod.named_volume_claims());
        }
        claims
    }

    /// `from_template` says that all of the pod's gang is made from the same template, unless it
    /// names a wider one.
    pub fn request<'a>(
        namespace: &'a str,
        pod: &Pod,
        tenancy: &'a Tenancy,
        demand: &'a Arc<Demand>,
        from_template: bool,
    ) -> Request<'a> {
        let own_gang = pod.app() == pod.controller().map(|owner| owner.name.as_str());
        let copies = match &tenancy.gang {
            Some(gang) if from_template && own_gang => gang.size,
            _ => 1,
        };
        Request {
            copies,
            ..Request::new(namespace, tenancy, demand)
        }
    }

    fn proxy(&self, creator: &Identity) -> Option<&ProxyUser> {
        let account = creator
            .user
            .strip_prefix("system:serviceaccount:")?
            .split_once(':');
        let mut proxies = self.core.tree().cluster.proxy_users.iter();
        proxies.find(|proxy| proxy.service_account.split_once('/') == account)
    }

    /// An earlier pod of the same application, or the ask that it draws on, whose queue this pod
    /// follows: unless it names a queue that the earlier one did not.
    fn precedent(
        &self,
        namespace: &str,
        pod: &Pod,
        creator: &Creator,
        stamp: &Stamp,
    ) -> Option<(&Tenancy, Option<Time>)> {
        let ask = pod
            .label(keys::ASK)
            .and_then(|name| self.core.ask_named(namespace, name))
            .map(|ask| (&ask.info.tenancy, None));
        let apps = stamp
            .app
            .iter()
            .flat_map(|app| self.core.apps_named(namespace, app));
        let live = apps.filter_map(|app| Some((self.core.tenancy_of(app)?, app.started)));
        let job = self
            .jobs
            .precedent(pod)
            .filter(|_| creator.by_controller)
            .map(|job| (&job.tenancy, job.started));
        let named = pod.label(keys::QUEUE);
        let follows = |(earlier, _): &(&Tenancy, _)| {
            earlier.who.user == stamp.who.user
                && (named.is_none() || named == earlier.named.as_deref())
        };
        ask.into_iter().chain(live).chain(job).find(follows)
    }
}

fn check_grace(pod: &Pod) -> Result<(), Reason> {
    let own = pod.spec.termination_grace_period_seconds;
    let problem = if own > Some(LONGEST_GRACE_SECONDS) {
        format!(
            "spec.terminationGracePeriodSeconds may be a day ({LONGEST_GRACE_SECONDS}) at most, so that its room can be taken back."
        )
    } else if let Some(probe) = pod
        .probe_grace()
        .filter(|probe| Some(*probe) > own.max(Some(SHORT_GRACE_SECONDS)))
    {
        format!(
            "a probe's grace period of {probe} seconds could outlast the pod. Raise spec.terminationGracePeriodSeconds to match."
        )
    } else {
        return Ok(());
    };
    Err(Cause::InvalidPod.because(problem))
}
