//! Pods' claims on volumes and on devices that several pods share, and what those add to their
//! shapes.

use std::collections::{BTreeMap, BTreeSet};

use super::{FullName, Hold, Pod, PodId, PodInfo, Sign, Turn, WorkloadId, shape::Context};
use crate::{Map, Name, nodes::Term, resources::Amounts};

/// The claims that a pod names, all in its own namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    pub volumes: Vec<Name>,
    /// The ResourceClaims that other pods may name too, each with its devices.
    pub shared_devices: BTreeMap<Name, Amounts>,
}

/// A PersistentVolumeClaim, together with its volume or its storage class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub readiness: Readiness,
    /// A node must match one term of each of these.
    pub reach: Vec<Vec<Term>>,
    /// Only one pod may use it at a time.
    pub exclusive: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Readiness {
    /// It is bound, or will bind once a pod of its has a node.
    #[default]
    Ready,
    /// kube-scheduler has chosen a node for a pod of its, and waits for the volume.
    Provisioning,
    /// It has to bind before its pods can be scheduled.
    Unbound,
    /// Its volume is gone.
    Lost,
    Deleting,
}

#[derive(Default)]
pub(super) struct ClaimIndex {
    volumes: Map<FullName, Volume>,
    volume_users: Map<FullName, BTreeSet<PodId>>,
    shared: Map<FullName, SharedClaim>,
}

/// The devices of a shared claim are charged once: to the pod that has held it longest.
#[derive(Default)]
struct SharedClaim {
    users: BTreeMap<PodId, Use>,
    /// In the order in which they were admitted.
    holders: Vec<PodId>,
    /// While nobody holds it, the first of each gang counts on paying.
    waiting: Map<WorkloadId, BTreeSet<(Turn, PodId)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    WaitingAlone,
    /// It waits to start together with the rest of its gang.
    WaitingInGang(WorkloadId, Turn),
    Holding,
}

impl ClaimIndex {
    /// Returns the pods for which this makes a difference.
    pub fn set_volume(&mut self, name: &FullName, volume: Option<Volume>) -> Vec<PodId> {
        if self.volumes.get(name) == volume.as_ref() {
            return Vec::new();
        }
        match volume {
            Some(volume) => self.volumes.insert(name.clone(), volume),
            None => self.volumes.remove(name),
        };
        let users = self.volume_users.get(name).into_iter().flatten();
        users.copied().collect()
    }

    pub fn enter_volumes(&mut self, id: PodId, pod: &PodInfo, sign: Sign) {
        for volume in pod.claims.iter().flat_map(|claims| &claims.volumes) {
            let name = (pod.namespace.clone(), volume.clone());
            sign.enter_under(&mut self.volume_users, &name, id);
        }
    }

    /// Records how the pod uses its shared claims. Returns the pods that may pay more or less
    /// because of that.
    pub fn note_use(&mut self, id: PodId, pod: &Pod, current: Option<Use>) -> Vec<PodId> {
        let mut affected = Vec::new();
        let claims = pod.info.claims.iter();
        for name in claims.flat_map(|claims| claims.shared_devices.keys()) {
            let name = (pod.info.namespace.clone(), name.clone());
            let claim = self.shared.entry(name.clone()).or_default();
            affected.extend(claim.set_use(id, current));
            if claim.users.is_empty() {
                self.shared.remove(&name);
            }
        }
        affected
    }

    /// The first of the claims' volumes with which no pod can be scheduled.
    pub fn hold(&self, namespace: &Name, claims: &Claims) -> Option<Hold> {
        let mut volumes = self.volumes_of(namespace, claims);
        volumes.find_map(|(claim, volume)| {
            let readiness = volume.map(|volume| volume.readiness);
            let usable = matches!(readiness, Some(Readiness::Ready | Readiness::Provisioning));
            let claim = claim.clone();
            (!usable).then_some(Hold::Volume { claim, readiness })
        })
    }

    pub fn is_provisioning(&self, pod: &PodInfo) -> bool {
        let claims = pod.claims.iter();
        let mut volumes = claims.flat_map(|claims| self.volumes_of(&pod.namespace, claims));
        volumes.any(|(_, volume)| {
            volume.is_some_and(|volume| volume.readiness == Readiness::Provisioning)
        })
    }

    /// Adds what the claims mean for a pod's shape. `id` is `None` for a pod that does not exist
    /// yet.
    pub fn describe(
        &self,
        id: Option<PodId>,
        namespace: &Name,
        claims: &Claims,
        context: &mut Context,
    ) {
        for (name, volume) in self.volumes_of(namespace, claims) {
            let Some(volume) = volume else { continue };
            context.volume_reach.extend(volume.reach.iter().cloned());
            if volume.exclusive {
                let name = (namespace.clone(), name.clone());
                context.exclusive_volumes.push(name);
            }
        }
        for (name, devices) in &claims.shared_devices {
            let name = (namespace.clone(), name.clone());
            let claim = self.shared.get(&name);
            if claim.is_none_or(|claim| claim.is_paid_by(id)) {
                context.shared_devices += devices;
            }
            context.shared_claims.push(name);
        }
    }

    fn volumes_of<'a>(
        &'a self,
        namespace: &'a Name,
        claims: &'a Claims,
    ) -> impl Iterator<Item = (&'a Name, Option<&'a Volume>)> {
        let find = move |name: &Name| self.volumes.get(&(namespace.clone(), name.clone()));
        claims.volumes.iter().map(move |name| (name, find(name)))
    }
}

impl SharedClaim {
    fn is_paid_by(&self, id: Option<PodId>) -> bool {
        if let Some(payer) = self.holders.first() {
            return id == Some(*payer);
        }
        match id.and_then(|id| self.users.get(&id)) {
            Some(Use::WaitingInGang(workload, _)) => self.first_of(*workload) == id,
            _ => true,
        }
    }

    fn first_of(&self, workload: WorkloadId) -> Option<PodId> {
        let (_, first) = self.waiting.get(&workload)?.first()?;
        Some(*first)
    }

    /// Returns the pods that may have begun or ceased to pay.
    fn set_use(&mut self, id: PodId, current: Option<Use>) -> Vec<PodId> {
        let before = self.users.get(&id).copied();
        if before == current {
            return Vec::new();
        }
        let was_held = !self.holders.is_empty();
        let mut affected = vec![id];
        match before {
            Some(Use::Holding) => self.holders.retain(|holder| *holder != id),
            Some(Use::WaitingInGang(workload, turn)) => {
                Sign::Minus.enter_under(&mut self.waiting, &workload, (turn, id));
                affected.extend(self.first_of(workload));
            }
            Some(Use::WaitingAlone) | None => {}
        }
        match current {
            Some(Use::Holding) => self.holders.push(id),
            Some(Use::WaitingInGang(workload, turn)) => {
                affected.extend(self.first_of(workload));
                Sign::Plus.enter_under(&mut self.waiting, &workload, (turn, id));
            }
            Some(Use::WaitingAlone) | None => {}
        }
        match current {
            Some(current) => self.users.insert(id, current),
            None => self.users.remove(&id),
        };
        affected.extend(self.holders.first());
        if was_held == self.holders.is_empty() {
            affected.extend(self.users.keys());
        }
        affected
    }
}
