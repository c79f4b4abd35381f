//! Short ways to write nodes, queues and pods.

use std::{sync::Arc, time::Duration};

use yarnq::{
    api,
    nodes::NodeSpec,
    queues::Identity,
    resources::{Amounts, Resource},
    scheduler::{
        Applicant, Cause, Demand, GangTag, Owner, PodInfo, PodUid, Role, Scheduler, Tenancy,
    },
    time::Time,
};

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
    NodeSpec {
        name: name.into(),
        allocatable: amounts(&format!("{size} pods=110")),
        ..NodeSpec::default()
    }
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
pub fn set_queue(core: &mut Scheduler, name: &str, spec: &str) {
    let spec: api::QueueSpec = serde_yaml::from_str(&format!("{{{spec}}}")).unwrap();
    core.set_queue(name, Some(Ok(spec.to_core(name).unwrap())));
}

/// The template of a pod.
#[derive(Clone)]
pub struct Job {
    pub tenancy: Tenancy,
    pub demand: Arc<Demand>,
    pub runs_for: Option<Duration>,
    /// kube-scheduler refuses it for a reason that the core cannot see.
    pub unplaceable: bool,
}

pub fn job(queue: &str, request: &str) -> Job {
    let tenancy = Tenancy {
        queue: queue.into(),
        owner: Owner::Other,
        ..Tenancy::default()
    };
    let demand = Arc::new(Demand {
        request: amounts(&format!("{request} pods=1")),
        ..Demand::default()
    });
    Job {
        tenancy,
        demand,
        runs_for: None,
        unplaceable: false,
    }
    .user("someone")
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

    pub fn spec(&self, id: PodUid, created: Time) -> PodInfo {
        let (name, mut tenancy) = (yarnq::Name::from(format!("p{id}")), self.tenancy.clone());
        if tenancy.app.is_empty() {
            tenancy.app = name.clone();
        }
        PodInfo {
            id,
            name,
            created,
            demand: self.demand.clone(),
            role: Role::Queued(Box::new(tenancy)),
            ..PodInfo::default()
        }
    }

    pub fn applicant(&self) -> Applicant<'_> {
        let copies = self.tenancy.gang.as_ref().map_or(1, |gang| gang.size);
        Applicant {
            namespace: "",
            tenancy: &self.tenancy,
            demand: &self.demand,
            copies,
            continues: false,
        }
    }

    pub fn refusal(&self, core: &Scheduler) -> Option<Cause> {
        core.admit(&self.applicant())
            .err()
            .map(|reason| reason.cause)
    }
}
