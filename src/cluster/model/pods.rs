//! What each pod is to the core: managed or not, whose, and in which queue.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use tokio::sync::oneshot;

use super::{Model, Tracked};
use crate::{
    Map, Name,
    api::{Pod, id_of, keys, markers, to_time},
    queues::{Submission, path},
    scheduler::{Claims, PodInfo, PodUid, Role, Stage, Tenancy},
    time::Time,
};

/// A Job may have no live pod between two of its pods. Those that have ended still say where it was
/// accepted.
#[derive(Default)]
pub(super) struct Jobs {
    by_pod: Map<PodUid, u128>,
    precedents: Map<u128, Precedent>,
}

pub(super) struct Precedent {
    pub tenancy: Tenancy,
    pub started: Option<Time>,
    pub any_succeeded: bool,
    pods: usize,
}

impl Jobs {
    pub fn precedent(&self, pod: &Pod) -> Option<&Precedent> {
        self.precedents.get(&job_of(pod)?)
    }

    fn note(&mut self, id: PodUid, pod: &Pod, tenancy: &Tenancy) {
        let Some(job) = self.by_pod.get(&id).copied().or_else(|| job_of(pod)) else {
            return;
        };
        let precedent = self.precedents.entry(job).or_insert_with(|| Precedent {
            tenancy: tenancy.clone(),
            started: None,
            any_succeeded: false,
            pods: 0,
        });
        precedent.pods += usize::from(self.by_pod.insert(id, job).is_none());
        // Anyone can name the Job as an owner, but only its own user's pods speak for it.
        if precedent.tenancy.who == tenancy.who {
            precedent.tenancy.clone_from(tenancy);
            precedent.any_succeeded |= pod.status.phase == "Succeeded";
            precedent.started = precedent
                .started
                .into_iter()
                .chain(markers::time_in(&pod.metadata, keys::APP_STARTED))
                .min();
        }
    }

    fn forget(&mut self, id: PodUid) {
        let Some(job) = self.by_pod.remove(&id) else {
            return;
        };
        let Some(precedent) = self.precedents.get_mut(&job) else {
            return;
        };
        precedent.pods -= 1;
        if precedent.pods == 0 {
            self.precedents.remove(&job);
        }
    }
}

fn job_of(pod: &Pod) -> Option<u128> {
    pod.controller()
        .filter(|owner| owner.kind == "Job")
        .map(|owner| crate::api::parse_uid(&owner.uid))
}

/// Stands for the text of a waiting pod's reason, which is long and kept for every such pod.
pub fn note_hash(note: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    note.hash(&mut hasher);
    hasher.finish()
}

/// A mark that a new leader is waiting to see on a pod.
pub(super) struct Echo {
    pod: PodUid,
    epoch: String,
    shown: oneshot::Sender<()>,
}

impl Tracked for Pod {
    type Key = PodUid;

    fn key(&self) -> PodUid {
        id_of(&self.metadata)
    }

    fn put(self, model: &mut Model) {
        model.put_pod(&self);
        model.devices.keep_if_claiming(self);
    }

    fn watched(&self, model: &mut Model) {
        let marked = |echo: &mut Echo| {
            self.annotation(keys::TAKEOVER) == Some(&echo.epoch) && self.key() == echo.pod
        };
        model.echo.take_if(marked).map(|echo| echo.shown.send(()));
    }

    fn delete(id: &PodUid, model: &mut Model) {
        model.drop_pod(*id);
        model.jobs.forget(*id);
        model.devices.forget_pod(*id);
    }
}

impl Model {
    /// Completes when the watch shows `pod` with the takeover of `epoch`.
    pub fn expect_echo(&mut self, pod: PodUid, epoch: i32) -> oneshot::Receiver<()> {
        let (shown, receiver) = oneshot::channel();
        self.echo = Some(Echo {
            pod,
            epoch: epoch.to_string(),
            shown,
        });
        receiver
    }

    pub fn is_exempt(&self, namespace: &str, pod: &Pod) -> bool {
        let exempt = &self.core.tree().cluster.exempt;
        self.is_system(namespace)
            || exempt
                .iter()
                .any(|account| account.split_once('/') == Some((namespace, pod.service_account())))
    }

    pub(super) fn put_pod(&mut self, pod: &Pod) {
        let uid = pod.key();
        let role = self.role_of(uid, pod);
        if let Role::Queued(tenancy) = &role {
            self.jobs.note(uid, pod, tenancy);
        }
        let is_queued = matches!(role, Role::Queued(_));
        if pod.has_ended() || (pod.spec.node_name.is_none() && !is_queued) {
            return self.drop_pod(uid);
        }
        let info = self.info_of(pod, role);
        if info.is_gated() {
            let note = pod.annotation(keys::WAITING).unwrap_or_default();
            self.notes.insert(uid, note_hash(note));
        } else {
            self.notes.remove(&uid);
        }
        self.core.update_pod(info);
    }

    /// Places adopted pods again, as a restart would.
    pub(super) fn replace_adopted(&mut self) {
        for uid in Vec::from_iter(self.adopted.iter().copied()) {
            let Some(mut info) = self.core.find_pod(uid).map(|pod| pod.info.clone()) else {
                continue;
            };
            if let Role::Queued(tenancy) = &mut info.role {
                tenancy.queue = self.adopted_queue(&info.namespace, tenancy);
            }
            self.core.update_pod(info);
        }
    }

    fn info_of(&self, pod: &Pod, role: Role) -> PodInfo {
        let metadata = &pod.metadata;
        let devices = self.claimed_by(pod);
        let mut claims = Claims {
            volumes: Vec::new(),
            shared_devices: devices.shared,
        };
        if self.volumes.are_known() {
            claims.volumes.extend(pod.named_volume_claims());
            claims.volumes.extend(pod.ephemeral_volume_claims());
        }
        let revision = metadata.resource_version.as_deref().unwrap_or_default();
        let deleted = metadata.deletion_timestamp.as_ref();
        PodInfo {
            uid: pod.key(),
            namespace: pod.namespace().into(),
            name: pod.name().into(),
            revision: revision.into(),
            created: markers::submitted(metadata),
            labels: pod.labels(),
            demand: Arc::new(pod.demand(pod.request().plus(&devices.own))),
            claims: (claims != Claims::default()).then(|| Box::new(claims)),
            role,
            stage: match (pod.stage(), devices.problem) {
                (Stage::Gated, Some(reason)) => Stage::Held(Box::new(reason)),
                (stage, _) => stage,
            },
            nominated: pod.status.nominated_node_name.clone(),
            app_started: markers::time_in(metadata, keys::APP_STARTED),
            gone_by: deleted.map(|time| to_time(time.0)),
        }
    }

    fn drop_pod(&mut self, id: PodUid) {
        self.core.remove_pod(id);
        self.notes.remove(&id);
        self.adopted.remove(&id);
    }

    fn is_system(&self, namespace: &str) -> bool {
        namespace == "kube-system" || namespace == self.own_namespace
    }

    fn role_of(&mut self, id: PodUid, pod: &Pod) -> Role {
        let namespace = pod.namespace();
        let assigned = pod
            .annotation(keys::ASSIGNED_QUEUE)
            .filter(|queue| path::is_valid(queue) && !self.is_system(namespace));
        let wanted = pod.label(keys::QUEUE).is_some() || self.manages_namespace(namespace);
        self.adopted.remove(&id);
        if assigned.is_none() && !pod.is_gated() {
            if pod.looks_like_daemon() {
                return Role::Daemon;
            }
            if !wanted || self.is_exempt(namespace, pod) {
                return match pod.spec.priority {
                    Some(priority) if priority < 0 => Role::Placeholder(priority),
                    _ => Role::Unmanaged,
                };
            }
        }
        let recorded = markers::recorded_identity(&pod.metadata).filter(|_| assigned.is_some());
        let stamped = recorded.is_some();
        let who = self.share(recorded.unwrap_or_else(|| {
            markers::service_account_identity(namespace, pod.service_account())
        }));
        let mut tenancy = pod.tenancy(assigned.unwrap_or_default().into(), who, stamped);
        if assigned.is_none() {
            tenancy.queue = self.adopted_queue(namespace, &tenancy);
            self.adopted.insert(id);
        }
        // Long names are shared, and not copied for each pod.
        if let Some(app) = self.core.app_of(namespace, &tenancy) {
            tenancy.app = app.name.clone();
        }
        Role::Queued(Box::new(tenancy))
    }

    fn adopted_queue(&self, namespace: &str, tenancy: &Tenancy) -> Name {
        let base = self.submission(namespace, &tenancy.who, tenancy.named.as_deref());
        self.adopt(&Submission {
            service_account: &tenancy.service_account,
            app: &tenancy.app,
            ..base
        })
    }
}
