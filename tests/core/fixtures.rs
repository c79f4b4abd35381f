//! Short ways to write nodes, queues and pods.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::{sync::Arc, time::Duration};

use yarnq::{
    api,
    nodes::{HOSTNAME, NodeSpec, Requirement},
    queues::{Identity, QueueSpec},
    resources::{Amounts, Resource},
    scheduler::{
        Cause, Claims, Demand, GangTag, HostPort, Label, Owner, PeerRule, PodInfo, PodSelector,
        PodUid, Relation, Request, Role, Scheduler, Strength, Tenancy,
    },
    time::Time,
};

/// kube-scheduler turns down a pod with this label, for a reason that the core cannot see.
pub const UNPLACEABLE: &str = "unplaceable";

/// Reads `cpu=2 memory=4Gi gpu=1`.
pub fn amounts(text: &str) -> Amounts {
    let each = text.split_whitespace().map(|entry| {
        let (name, quantity) = entry.split_once('=').unwrap();
        (name, Resource::from(name).amount(quantity.parse().unwrap()))
    });
    each.collect()
}

pub fn gpus(amounts: &Amounts) -> u64 {
    amounts.get(&"gpu".into())
}

pub fn node(name: &str, size: &str) -> NodeSpec {
    let node = NodeSpec {
        name: name.into(),
        allocatable: amounts(&format!("{size} pods=110")),
        ..NodeSpec::default()
    };
    labelled(node, HOSTNAME, name)
}

pub fn labelled(mut node: NodeSpec, key: &str, value: &str) -> NodeSpec {
    node.labels.insert(key.into(), value.into());
    node
}

pub fn nodes(count: usize, size: &str) -> Vec<NodeSpec> {
    (0..count)
        .map(|index| node(&format!("n{index}"), size))
        .collect()
}

/// `spec` is a Queue's spec in YAML, without its outer braces.
pub fn queue(name: &str, spec: &str) -> QueueSpec {
    let spec: api::QueueSpec = serde_yaml::from_str(&format!("{{{spec}}}")).unwrap();
    spec.to_core(name).unwrap()
}

pub fn set_queue(core: &mut Scheduler, name: &str, spec: &str) {
    core.set_queue(name, Some(Ok(queue(name, spec))));
}

/// The template of a pod.
#[derive(Clone)]
pub struct Job {
    pub tenancy: Tenancy,
    pub demand: Arc<Demand>,
    pub labels: Vec<Label>,
    pub claims: Option<Box<Claims>>,
    pub runs_for: Option<Duration>,
}

pub fn job(queue: &str, request: &str) -> Job {
    let tenancy = Tenancy {
        queue: queue.into(),
        owner: Owner::Replicas,
        ..Tenancy::default()
    };
    let demand = Demand {
        request: amounts(&format!("{request} pods=1")),
        ..Demand::default()
    };
    let job = Job {
        tenancy,
        demand: Arc::new(demand),
        labels: Vec::new(),
        claims: None,
        runs_for: None,
    };
    job.user("someone")
}

impl Job {
    pub fn user(mut self, user: &str) -> Self {
        self.tenancy.who = Arc::new(Identity {
            user: user.into(),
            groups: Vec::new(),
        });
        self
    }

    pub fn app(mut self, app: &str) -> Self {
        self.tenancy.app = app.into();
        self
    }

    pub fn driver(mut self, app: &str) -> Self {
        self.tenancy.driver = true;
        self.app(app)
    }

    pub fn gang(mut self, name: &str, size: usize) -> Self {
        self.tenancy.gang = Some(Box::new(GangTag {
            name: name.into(),
            size,
        }));
        self.app(name)
    }

    pub fn priority(mut self, priority: i32) -> Self {
        self.tenancy.priority = priority;
        self
    }

    pub fn lasting(mut self, seconds: u64) -> Self {
        self.runs_for = Some(Duration::from_secs(seconds));
        self
    }

    pub fn on(mut self, key: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.demand)
            .constraint
            .selector
            .insert(key.into(), value.into());
        self
    }

    /// Nothing would replace its pods.
    pub fn bare(mut self) -> Self {
        self.tenancy.owner = Owner::Nobody;
        self
    }

    pub fn drawing_on(mut self, ask: &str) -> Self {
        self.tenancy.ask = Some(ask.into());
        self
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.push(Label::new((key.into(), value.into())));
        self.labels.sort();
        self
    }

    pub fn unplaceable(self) -> Self {
        self.labelled(UNPLACEABLE, "")
    }

    /// It names a scheduler that does not exist.
    pub fn for_absent_scheduler(self) -> Self {
        self.demanding(|demand| demand.other_scheduler = true)
    }

    /// Requires a relation, within each domain of `topology_key`, to the pods whose label `role`
    /// has this value.
    pub fn keeping(self, relation: Relation, role: &str, topology_key: &str) -> Self {
        let peers = PodSelector {
            namespaces: vec!["".into()],
            labels: vec![Requirement::one_of("role", [role])],
            ..PodSelector::default()
        };
        let rule = PeerRule {
            peers: Arc::new(peers),
            topology_key: topology_key.into(),
            relation,
            strength: Strength::Required,
        };
        self.demanding(|demand| demand.peer_rules.push(rule))
    }

    pub fn on_host_port(self, number: u32) -> Self {
        let port = HostPort {
            protocol: "TCP".into(),
            number,
            address: None,
        };
        self.demanding(|demand| demand.host_ports.push(port))
    }

    pub fn mounting(mut self, claim: &str) -> Self {
        let claims = self.claims.get_or_insert_default();
        claims.volumes.push(claim.into());
        self
    }

    pub fn sharing(mut self, claim: &str, devices: &str) -> Self {
        let claims = self.claims.get_or_insert_default();
        claims.shared_devices.insert(claim.into(), amounts(devices));
        self
    }

    pub fn demanding(mut self, change: impl FnOnce(&mut Demand)) -> Self {
        change(Arc::make_mut(&mut self.demand));
        self
    }

    /// How many of its pods must start together.
    pub fn gang_size(&self) -> usize {
        self.tenancy.gang.as_ref().map_or(1, |gang| gang.size)
    }

    /// A pod that has yet to be given a name.
    pub fn template(&self) -> PodInfo {
        PodInfo {
            labels: self.labels.clone().into(),
            demand: self.demand.clone(),
            claims: self.claims.clone(),
            role: Role::Queued(Box::new(self.tenancy.clone())),
            ..PodInfo::default()
        }
    }

    pub fn pod(&self, uid: PodUid, created: Time) -> PodInfo {
        let name = format!("p{uid}");
        let template = if self.tenancy.app.is_empty() {
            self.clone().app(&name).template()
        } else {
            self.template()
        };
        PodInfo {
            uid,
            name: name.into(),
            created,
            ..template
        }
    }

    pub fn request(&self) -> Request<'_> {
        Request {
            copies: self.gang_size(),
            ..Request::new("", &self.tenancy, &self.demand)
        }
    }

    pub fn refusal(&self, core: &Scheduler) -> Option<Cause> {
        let refusal = core.admit(&self.request()).err();
        refusal.map(|reason| reason.cause)
    }
}
