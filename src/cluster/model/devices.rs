//! Nodes and claims, where dynamic resource allocation adds devices to what the one offers and the
//! other asks for.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceSlice};

use super::{Model, Tracked, full_name_of, name_of};
use crate::{
    Map, Name,
    api::{
        self, Node, Pod,
        devices::{DeviceRequests, Slice},
    },
    nodes::NodeSpec,
    resources::{Amounts, Resource},
    scheduler::{Cause, Grounds, PodUid, Reason},
};

#[derive(Default)]
pub(super) struct Devices {
    classes: Vec<(Resource, api::Devices)>,
    /// What each node itself says that it has.
    allocatable: Map<Name, Amounts>,
    slices: Map<Name, BTreeMap<Name, Slice>>,
    node_of_slice: Map<Name, Name>,
    claims: Map<(Name, Name), DeviceRequests>,
    /// Pods with claims, kept whole because their demand changes without them.
    pods: Map<PodUid, Pod>,
    claimants: BTreeSet<((Name, Name), PodUid)>,
}

#[derive(Default)]
pub(super) struct Claimed {
    /// The devices of the claims that were made for the pod, from templates.
    pub own: Amounts,
    /// Those of the claims that it names, as other pods may too.
    pub shared: BTreeMap<Name, Amounts>,
    /// Why it must wait, if some claim cannot be counted.
    pub problem: Option<Reason>,
}

impl Devices {
    pub fn keep_if_claiming(&mut self, pod: Pod) {
        let id = pod.key();
        self.forget_pod(id);
        if !pod.spec.resource_claims.is_empty() && !pod.has_ended() {
            self.claimants
                .extend(claim_names(&pod).flatten().map(|claim| (claim, id)));
            self.pods.insert(id, pod);
        }
    }

    pub fn forget_pod(&mut self, id: PodUid) {
        for claim in self.pods.remove(&id).iter().flat_map(claim_names).flatten() {
            self.claimants.remove(&(claim, id));
        }
    }

    fn claimants_of(&self, claim: &(Name, Name)) -> Vec<PodUid> {
        let range = (claim.clone(), 0)..=(claim.clone(), PodUid::MAX);
        self.claimants.range(range).map(|(_, id)| *id).collect()
    }

    fn on(&self, node: &str) -> Amounts {
        let slices = self.slices.get(node).into_iter().flat_map(BTreeMap::values);
        let superseded = |slice: &Slice| {
            slices.clone().any(|other| {
                (&other.driver, &other.pool) == (&slice.driver, &slice.pool)
                    && other.generation > slice.generation
            })
        };
        let current = slices.clone().filter(|slice| !superseded(slice));
        let counted = current.filter_map(|slice| {
            let mut classes = self.classes.iter();
            let (resource, _) = classes.find(|(_, devices)| devices.driver == slice.driver)?;
            Some((resource.clone(), slice.devices))
        });
        counted.collect()
    }
}

/// `None` for a claim that has yet to be made from its template.
fn claim_names(pod: &Pod) -> impl Iterator<Item = Option<(Name, Name)>> {
    pod.spec.resource_claims.iter().map(|claim| {
        let generated = || {
            let mut statuses = pod.status.resource_claim_statuses.iter();
            let status = statuses.find(|status| status.name == claim.name)?;
            status.resource_claim_name.clone()
        };
        let name = claim.resource_claim_name.clone().or_else(generated)?;
        Some((pod.namespace().into(), name))
    })
}

impl Model {
    pub fn count_devices(&self, claim: &str, requests: &DeviceRequests) -> Result<Amounts, Reason> {
        requests.count(claim, &self.devices.classes)
    }

    /// The devices in the pod's real claims, which a template swapped after admission cannot hide.
    pub(super) fn claimed_by(&self, pod: &Pod) -> Claimed {
        let mut claimed = Claimed::default();
        for (claim, name) in pod.spec.resource_claims.iter().zip(claim_names(pod)) {
            let Some(requests) = name.and_then(|name| self.devices.claims.get(&name)) else {
                let message = format!("the ResourceClaim for {} does not exist yet.", claim.name);
                claimed.problem = Some(Cause::AwaitingClaim.because(message));
                continue;
            };
            let counted = self.count_devices(&claim.name, requests);
            match (counted, &claim.resource_claim_name) {
                (Ok(devices), Some(name)) => drop(claimed.shared.insert(name.clone(), devices)),
                (Ok(devices), None) => claimed.own += &devices,
                (Err(reason), _) => claimed.problem = Some(reason),
            }
        }
        claimed
    }

    pub(super) fn recount_devices(&mut self) {
        let declared = self.resource_types.values().map(|declared| &declared.spec);
        self.devices.classes = declared
            .filter_map(|spec| Some((spec.resource.as_str().into(), spec.devices.clone()?)))
            .collect();
        for node in Vec::from_iter(self.devices.slices.keys().cloned()) {
            self.recount_node(&node);
        }
        self.recount_pods(self.devices.pods.keys().copied().collect());
    }

    fn recount_node(&mut self, name: &str) {
        let nodes = self.core.nodes();
        if let Some((id, own)) = nodes.find(name).zip(self.devices.allocatable.get(name)) {
            self.core.update_node(NodeSpec {
                allocatable: own.max(&self.devices.on(name)),
                ..nodes[id].spec.clone()
            });
        }
    }

    fn recount_pods(&mut self, ids: Vec<PodUid>) {
        for id in ids {
            if let Some(pod) = self.devices.pods.remove(&id) {
                self.put_pod(&pod);
                self.devices.pods.insert(id, pod);
            }
        }
    }
}

impl Tracked for Node {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let mut spec = NodeSpec::from(self);
        // A driver may offer the same devices both ways, so they are not added up.
        let both = spec.allocatable.max(&model.devices.on(&spec.name));
        let own = std::mem::replace(&mut spec.allocatable, both);
        model.devices.allocatable.insert(spec.name.clone(), own);
        model.core.update_node(spec);
    }

    fn delete(name: &Name, model: &mut Model) {
        model.devices.allocatable.remove(name);
        model.core.remove_node(name);
    }
}

impl Tracked for ResourceSlice {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let Some(slice) = Slice::of(&self) else {
            return;
        };
        let node = slice.node.clone();
        model.devices.node_of_slice.insert(self.key(), node.clone());
        let on_node = model.devices.slices.entry(node.clone()).or_default();
        on_node.insert(self.key(), slice);
        model.recount_node(&node);
    }

    fn delete(name: &Name, model: &mut Model) {
        let Some(node) = model.devices.node_of_slice.remove(name) else {
            return;
        };
        let on_node = model.devices.slices.entry(node.clone()).or_default();
        on_node.remove(name);
        if on_node.is_empty() {
            model.devices.slices.remove(&node);
        }
        model.recount_node(&node);
    }
}

impl Tracked for ResourceClaim {
    type Key = (Name, Name);

    fn key(&self) -> Self::Key {
        full_name_of(self)
    }

    fn put(self, model: &mut Model) {
        model.devices.claims.insert(self.key(), (&self.spec).into());
        model.recount_pods(model.devices.claimants_of(&self.key()));
    }

    fn delete(key: &Self::Key, model: &mut Model) {
        model.devices.claims.remove(key);
        for uid in model.devices.claimants_of(key) {
            let pod = model.core.find_pod(uid);
            if pod.is_some_and(|pod| !pod.is_waiting() && pod.info.node().is_none()) {
                model.core.evict(uid, Grounds::ClaimDeleted(key.1.clone()));
            }
        }
        model.recount_pods(model.devices.claimants_of(key));
    }
}
