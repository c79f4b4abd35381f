//! Pod shapes: a pod's demand, together with all else that decides where it fits. Pods of one shape
//! are interchangeable.
//!
//! Whatever pods require of each other has one form here. A shape carries [`Tag`]s, and has
//! [`Rule`]s about where pods with some tag may be. That covers pod affinity, spread constraints,
//! host ports and shared claims alike.

use std::{
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use super::{
    Demand, FullName, HostPort, Relation, SpreadRule, Strength,
    selectors::{SelectorId, Selectors},
};
use crate::{
    Map, Name, Set,
    nodes::{HOSTNAME, Term},
    resources::{Amounts, ResourceTypes},
};

const ZONE: &str = "topology.kubernetes.io/zone";

/// Equal shapes are one allocation, so comparing addresses is enough.
#[derive(Clone, Default)]
pub struct Shape(Arc<ShapeData>);

#[derive(Default)]
pub struct ShapeData {
    pub demand: Arc<Demand>,
    /// What it takes of a node.
    pub request: Amounts,
    /// What its queue pays for it.
    pub charge: Amounts,
    /// For each of its volumes that only some nodes reach, the terms of which a node must match
    /// one.
    pub volume_reach: Vec<Vec<Term>>,
    pub tags: Vec<Tag>,
    pub rules: Vec<Rule>,
    /// The ask that it draws on.
    pub ask: Option<Name>,
}

/// What a pod's shape owes to other objects than the pod's own spec.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Context {
    pub volume_reach: Vec<Vec<Term>>,
    /// Its volumes that only one pod may use at a time.
    pub exclusive_volumes: Vec<FullName>,
    pub shared_claims: Vec<FullName>,
    /// The devices of those shared claims that it is the one to pay for.
    pub shared_devices: Amounts,
    pub selected_by: Vec<SelectorId>,
    pub driver: bool,
    pub ask: Option<Name>,
}

/// Something about a pod that matters to where other pods go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    /// Some pod's affinity or spread constraint picks it.
    Selected(SelectorId),
    /// It has required anti-affinity to the pods that this selector picks.
    Repels(SelectorId, Topology),
    Port(Arc<HostPort>),
    /// It has this port, which is given with no address, on one address or more.
    PortOnAnyAddress(Arc<HostPort>),
    Volume(Arc<FullName>),
    DeviceClaim(Arc<FullName>),
    ReplicaOf(u128),
    Driver,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub tag: Tag,
    pub topology: Topology,
    pub relation: Relation,
    pub strength: Strength,
}

/// How nodes form domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topology {
    Node,
    Label(Name),
    Cluster,
}

#[derive(Default)]
pub(super) struct Shapes {
    known: Map<(Arc<Demand>, Context), Shape>,
    /// What a new pod has for the moment before its own shape is worked out.
    pub blank: Shape,
}

impl Shapes {
    pub fn intern(
        &mut self,
        demand: &Arc<Demand>,
        context: Context,
        types: &ResourceTypes,
        selectors: &Selectors,
    ) -> Shape {
        let entry = self.known.entry((demand.clone(), context));
        let make = |(demand, context): &(_, _)| Shape::new(demand, context, types, Some(selectors));
        entry.or_insert_with_key(make).clone()
    }

    pub fn clear(&mut self) {
        self.known.clear();
    }

    pub fn drop_unused(&mut self) {
        self.known
            .retain(|_, shape| Arc::strong_count(&shape.0) > 1);
    }

    pub fn selectors_in_use(&self) -> Set<SelectorId> {
        let rules = self.known.values().flat_map(|shape| &shape.rules);
        let selectors = rules.filter_map(|rule| match rule.tag {
            Tag::Selected(selector) => Some(selector),
            _ => None,
        });
        selectors.collect()
    }
}

impl Shape {
    /// Without `selectors` it has no rules about the pods that those pick.
    pub(super) fn new(
        demand: &Arc<Demand>,
        context: &Context,
        types: &ResourceTypes,
        selectors: Option<&Selectors>,
    ) -> Shape {
        let request = demand.request.plus(&context.shared_devices);
        let selected = context.selected_by.iter().copied().map(Tag::Selected);
        let mut shape = ShapeData {
            demand: demand.clone(),
            charge: types.charge(&request),
            request,
            volume_reach: context.volume_reach.clone(),
            tags: selected.collect(),
            rules: Vec::new(),
            ask: context.ask.clone(),
        };
        if let Some(selectors) = selectors {
            shape.add_peer_rules(selectors);
        }
        for port in &demand.host_ports {
            shape.add_port(port);
        }
        shape.add_claims(context);
        shape.add_defaults(context);
        Shape(Arc::new(shape))
    }
}

impl ShapeData {
    fn add_peer_rules(&mut self, selectors: &Selectors) {
        for rule in &self.demand.peer_rules {
            let Some(selector) = selectors.id_of(&rule.peers) else {
                continue;
            };
            let topology = Topology::by_label(&rule.topology_key);
            if rule.repels() {
                self.tags.push(Tag::Repels(selector, topology.clone()));
            }
            self.rules.push(Rule {
                tag: Tag::Selected(selector),
                topology,
                relation: rule.relation,
                strength: rule.strength,
            });
        }
    }

    /// A port on one address clashes with that port on the same address or on all of them.
    fn add_port(&mut self, port: &HostPort) {
        let own = Arc::new(port.clone());
        let everywhere = Arc::new(HostPort {
            address: None,
            ..port.clone()
        });
        let clashing = match port.address {
            Some(_) => vec![Tag::Port(own.clone()), Tag::Port(everywhere.clone())],
            None => vec![Tag::PortOnAnyAddress(everywhere.clone())],
        };
        for tag in clashing {
            self.rules.push(Rule::apart(tag, Topology::Node));
        }
        self.tags.push(Tag::Port(own));
        self.tags.push(Tag::PortOnAnyAddress(everywhere));
    }

    fn add_claims(&mut self, context: &Context) {
        for volume in &context.exclusive_volumes {
            let tag = Tag::Volume(Arc::new(volume.clone()));
            self.rules.push(Rule::apart(tag.clone(), Topology::Cluster));
            self.tags.push(tag);
        }
        for claim in &context.shared_claims {
            let tag = Tag::DeviceClaim(Arc::new(claim.clone()));
            self.rules.push(Rule {
                tag: tag.clone(),
                topology: Topology::Node,
                relation: Relation::Near,
                strength: Strength::Required,
            });
            self.tags.push(tag);
        }
    }

    fn add_defaults(&mut self, context: &Context) {
        let mut prefer = |tag: &Tag, topology, relation| {
            self.rules.push(Rule {
                tag: tag.clone(),
                topology,
                relation,
                strength: Strength::Default,
            });
        };
        // A service should outlive a node or a zone. With GPUs, though, the room that spreading
        // wastes costs too much.
        let needs_accelerator = self.request.accelerators().next().is_some();
        if !needs_accelerator && let Some(owner) = self.demand.replica_of {
            let tag = Tag::ReplicaOf(owner);
            let spread = Relation::Spread(SpreadRule::default());
            prefer(&tag, Topology::Node, spread);
            prefer(&tag, Topology::Label(ZONE.into()), spread);
            self.tags.push(tag);
        } else if context.driver {
            // With a driver on every node, a worker that needs most of a node would wait for ever.
            prefer(&Tag::Driver, Topology::Node, Relation::Near);
        }
        if context.driver {
            self.tags.push(Tag::Driver);
        }
    }
}

impl Rule {
    pub(super) fn apart(tag: Tag, topology: Topology) -> Rule {
        Rule {
            tag,
            topology,
            relation: Relation::Apart,
            strength: Strength::Required,
        }
    }

    pub fn is_required(&self) -> bool {
        self.strength == Strength::Required
    }

    pub fn is_hard_spread(&self) -> bool {
        self.is_required() && matches!(self.relation, Relation::Spread(_))
    }
}

impl Topology {
    /// Each node is taken to have a host name of its own, even one that a pool has yet to add.
    pub(super) fn by_label(key: &Name) -> Topology {
        if key == HOSTNAME {
            Topology::Node
        } else {
            Topology::Label(key.clone())
        }
    }
}

impl Deref for Shape {
    type Target = ShapeData;

    fn deref(&self) -> &ShapeData {
        &self.0
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
