//! The first limit in a workload's way.

use super::{Explanation, Figures, in_partition};
use crate::{
    resources::Resource,
    scheduler::{
        Cause, Reason,
        policy::{
            Block, Candidate, Overlay,
            headroom::Exceeded,
            placement::{self, Misfit, Obstacle, Placer},
        },
        state::{QueueId, Relation, Rule, State, Tag, Topology},
    },
};

pub(super) fn describe(state: &State, candidate: &Candidate, block: &Block) -> Explanation {
    let blocked = Blocked { state, candidate };
    match block {
        Block::Apps { queue, limit } => Cause::AppLimit
            .because(format!(
                "queue {} runs at most {limit} applications at once (spec.apps.maxRunning). It \
                 starts when one ends.",
                blocked.path(*queue)
            ))
            .into(),
        Block::UserApps { queue, limit } => Cause::AppLimit
            .because(format!(
                "user {:?} may run {limit} applications at once in queue {} \
                 (spec.users.maxRunningApps). It starts when one of theirs ends.",
                candidate.user,
                blocked.path(*queue)
            ))
            .into(),
        Block::Drivers {
            queue,
            resource,
            limit,
        } => blocked.by_driver_share(*queue, resource, *limit),
        Block::UserCap { resource, limit } => blocked.by_user_cap(resource, *limit),
        Block::Ceiling(exceeded) => blocked.by_ceiling(exceeded),
        Block::Nodes(misfit) => blocked.by_nodes(misfit),
    }
}

struct Blocked<'a> {
    state: &'a State,
    candidate: &'a Candidate,
}

impl Blocked<'_> {
    fn by_driver_share(&self, queue: QueueId, resource: &Resource, limit: u64) -> Explanation {
        let usages = self.state.usages();
        let message = format!(
            "drivers may hold {}% of the {resource} that queue {} can reach{} \
             (spec.apps.maxDriverPercent), and this one needs {}. It starts when another driver \
             ends.",
            usages[queue].queue.driver_share().as_percent(),
            self.path(queue),
            self.within(),
            self.asked(resource)
        );
        let usage = usages.of(queue, self.candidate.partition);
        let used = usage.total.by_drivers.get(resource);
        Explanation {
            reason: Cause::DriverShare.because(message),
            figures: Some(self.figures(queue, resource, used, limit)),
        }
    }

    fn by_user_cap(&self, resource: &Resource, limit: u64) -> Explanation {
        let Candidate {
            queue,
            partition,
            user,
            ..
        } = self.candidate;
        let message = format!(
            "user {user:?} may hold {} {resource} in queue {}{} (spec.users.limitFactor), and \
             this needs {} more. It starts when their other pods end.",
            resource.spell(limit),
            self.path(*queue),
            self.within(),
            self.asked(resource)
        );
        let usage = self.state.usages().of(*queue, *partition);
        let used = usage.user(user).used.get(resource);
        let figures = Figures {
            of_user: true,
            ..self.figures(*queue, resource, used, limit)
        };
        Explanation {
            reason: Cause::UserLimit.because(message),
            figures: Some(figures),
        }
    }

    fn by_ceiling(&self, exceeded: &Exceeded) -> Explanation {
        let Exceeded {
            queue,
            resource,
            limit,
            used,
        } = exceeded;
        let path = self.path(*queue);
        let asked = self.asked(resource);
        let most = resource.spell(limit.amount);
        let within = self.within();
        let message = if limit.is_stated {
            format!(
                "queue {path} has no room for {asked} under its ceiling of {most}{within} \
                 (spec.maxCapacity). It starts when pods of that queue end."
            )
        } else {
            format!(
                "queue {path} has no room for {asked} within the {most} that all nodes{within} \
                 have, since it is charged for released pods that have found no node. It starts \
                 when pods of that queue end."
            )
        };
        Explanation {
            reason: Cause::QueueFull.because(message),
            figures: Some(self.figures(*queue, resource, *used, limit.amount)),
        }
    }

    fn by_nodes(&self, misfit: &Misfit) -> Explanation {
        let Candidate {
            class, partition, ..
        } = self.candidate;
        let nothing_reserved = Overlay::default();
        let placer = Placer::now(self.state, &nothing_reserved, *partition);
        let size = &self.state.nodes().size;
        for shape in class.pod_sets.iter().map(|set| &set.shape) {
            if !size.any_holds(&shape.request, &placer.accepted(shape)) {
                let message = format!(
                    "no node{} that could hold it is Ready and uncordoned. It starts when one is.",
                    self.within()
                );
                return Cause::NoNodes.because(message).into();
            }
            if !size.any_holds(&shape.request, &placer.reachable(shape)) {
                let message = format!(
                    "its volumes cannot be reached from any usable node{} that could hold it. It \
                     starts when there is such a node.",
                    self.within()
                );
                return Cause::RuledOut.because(message).into();
            }
        }
        match &misfit.obstacle {
            Some(obstacle) => self.ruled_out(obstacle).into(),
            None => self.no_room(misfit),
        }
    }

    fn ruled_out(&self, obstacle: &Obstacle) -> Reason {
        let whom = match self.candidate.class.pods() {
            1 => "it",
            _ => "one of its gang",
        };
        let what = match obstacle {
            Obstacle::Volumes => "the node affinity of its volumes".into(),
            Obstacle::Rule(rule) => name_of(rule),
        };
        Cause::RuledOut.because(format!(
            "{what} rules out every node{} that has room for {whom}. It starts when a node that \
             suits it has room.",
            self.within()
        ))
    }

    fn no_room(&self, misfit: &Misfit) -> Explanation {
        let Candidate {
            class, partition, ..
        } = self.candidate;
        let nodes = self.state.nodes();
        let reachable = placement::ever_reachable(self.state, *partition, &class.pod_sets);
        let resource = placement::scarcest(self.state, self.candidate, misfit, &reachable);
        let within = self.within();
        let charge = &class.charge;
        let problem = match class.pods() {
            1 => format!(
                "no usable node{within} has room for it; {resource} is the scarcest (it asks for \
                 {charge})"
            ),
            _ => format!(
                "the usable nodes{within} have no room for its whole gang; {resource} is the \
                 scarcest (the gang asks for {charge})"
            ),
        };
        let growth = if nodes.pools.is_empty() {
            "To let an autoscaler add nodes, declare spec.cluster.nodePools in queue root, or set \
             nodeFit: Ignore."
        } else {
            "No pool in spec.cluster.nodePools can add a node for it now."
        };
        let usages = self.state.usages();
        let root = usages.root();
        let used = usages.of(root, *partition).total.used.get(&resource);
        let total = nodes.partitions[*partition].totals.reachable.get(&resource);
        Explanation {
            reason: Cause::NoRoom.because(format!("{problem}. It starts when pods end. {growth}")),
            figures: Some(self.figures(root, &resource, used, total)),
        }
    }

    fn figures(&self, queue: QueueId, resource: &Resource, used: u64, limit: u64) -> Figures {
        Figures {
            queue: self.path(queue).into(),
            resource: resource.clone(),
            asked: self.candidate.class.charge.get(resource),
            used,
            limit,
            of_user: false,
        }
    }

    fn path(&self, queue: QueueId) -> &str {
        &self.state.usages()[queue].queue.path
    }

    fn within(&self) -> String {
        in_partition(&self.state.nodes().partitions[self.candidate.partition].name)
    }

    fn asked(&self, resource: &Resource) -> String {
        let amount = self.candidate.class.charge.get(resource);
        format!("{} {resource}", resource.spell(amount))
    }
}

/// A required rule, as the subject of a sentence.
fn name_of(rule: &Rule) -> String {
    let key = match &rule.topology {
        Topology::Label(key) => key,
        Topology::Node | Topology::Cluster => crate::nodes::HOSTNAME,
    };
    match (&rule.tag, rule.relation) {
        (Tag::Port(port) | Tag::PortOnAnyAddress(port), _) => {
            format!("its host port {}/{}", port.number, port.protocol)
        }
        (Tag::Volume(claim), _) => {
            let (_, name) = claim.as_ref();
            format!("its ReadWriteOncePod claim {name}, which another pod uses,")
        }
        (Tag::DeviceClaim(claim), _) => {
            let (_, name) = claim.as_ref();
            format!("the ResourceClaim {name}, which it shares with another pod,")
        }
        (Tag::Repels(..), _) => format!("other pods' required anti-affinity on {key}"),
        (_, Relation::Near) => format!("its required pod affinity on {key}"),
        (_, Relation::Apart) => format!("its required pod anti-affinity on {key}"),
        (_, Relation::Spread(_)) => format!("its topology spread constraint on {key}"),
    }
}
