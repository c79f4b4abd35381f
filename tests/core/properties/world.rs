//! Random clusters, work and mishaps, all drawn from one seed.

use std::time::Duration;

use fastrand::Rng;
use yarnq::{
    nodes::{HOSTNAME, Health, NodeSpec},
    scheduler::{Relation, Request, SpreadRule, Stage},
    simulate::{Faults, Pod},
};

use crate::{fixtures::*, simulation::*};

pub const PARTITION_LABEL: &str = "yarnq.io/partition";
pub const QUEUES: [&str; 6] = [
    "root.a",
    "root.p",
    "root.p.b",
    "root.p.c",
    "root.p.q",
    "root.p.q.d",
];
const LEAVES: [&str; 4] = ["root.a", "root.p.b", "root.p.c", "root.p.q.d"];
const POOL_NODES: [&str; 2] = ["pool0", "pool1"];
const POOL: &str = "{name: more, labels: {pool: more, zone: east}, allocatable: {cpu: 16, gpu: 8}, \
                    maxNodes: 2}";

/// What a case may have. Each property turns on all that it should hold under.
#[derive(Clone, Copy, Debug, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent switches"
)]
pub struct Features {
    pub reclaim: bool,
    pub asks: bool,
    /// Volumes, host ports, anti-affinity and spread constraints.
    pub rules: bool,
    pub pool: bool,
    /// Late watches and writes, conflicts, slow bindings, refused evictions, restarts and
    /// step-downs.
    pub delays: bool,
    pub contrary_bindings: bool,
    pub node_loss: bool,
    pub edits: bool,
}

pub struct World {
    pub simulation: Simulation,
    pub features: Features,
    /// What the cluster began with.
    pub nodes: Vec<NodeSpec>,
    pub queues: Vec<(&'static str, String)>,
    apps: usize,
}

impl Features {
    /// Each of them in about half of all cases.
    pub fn random(seed: u64) -> Features {
        let mut random = Rng::with_seed(!seed);
        Features {
            reclaim: random.bool(),
            asks: random.bool(),
            rules: random.bool(),
            pool: random.u8(..4) == 0,
            delays: random.u8(..4) > 0,
            contrary_bindings: random.bool(),
            node_loss: random.bool(),
            edits: random.bool(),
        }
    }
}

impl World {
    pub fn new(seed: u64, features: Features) -> World {
        let random = &mut Rng::with_seed(seed);
        let is_partitioned = random.u8(..5) == 0;
        let nodes = (0..random.usize(1..6)).map(|index| random_node(random, index, is_partitioned));
        let nodes: Vec<_> = nodes.collect();
        let mut queues = Vec::from(QUEUES.map(|name| (name, random_queue(random))));
        queues.push(("root", root_queue(features, is_partitioned)));
        let specs: Vec<_> = queues.iter().map(|(name, spec)| (*name, &**spec)).collect();

        let mut simulation = Simulation::new(seed, nodes.clone(), &specs);
        simulation.bind_volume("data", "zone", &nodes[0].labels["zone"]);
        if features.delays {
            simulation.faults = Faults {
                lag: TICK * 2,
                conflicts: 0.1,
                refused_evictions: 0.2,
                binding_time: Duration::from_secs(*pick(random, &[0, 2, 90])),
                ..simulation.faults
            };
        }
        if features.contrary_bindings {
            simulation.faults.contrary_bindings = 0.3;
        }
        World {
            simulation,
            features,
            nodes,
            queues,
            apps: 0,
        }
    }

    /// Submits a random application, unless it is refused. Unless it `ends`, it runs for ever.
    pub fn submit(&mut self, ends: bool) {
        self.apps += 1;
        let name = self.apps.to_string();
        let simulation = &mut self.simulation;
        let mut job = random_job(&mut simulation.random, &name);
        if ends {
            job = job.lasting(simulation.random.u64(4..25));
        }
        if self.features.rules {
            job = with_random_rule(job, &mut simulation.random, &name);
        }
        let count = match &job.tenancy.gang {
            Some(gang) => gang.size,
            None => simulation.random.usize(1..4),
        };
        if !is_accepted(simulation, &job) {
            return;
        }
        if self.features.asks && simulation.random.u8(..4) == 0 {
            let ask = format!("ask-{name}");
            let mut slot = job.clone();
            slot.tenancy.gang = None;
            simulation.ask(&ask, &slot, count, job.gang_size());
            simulation.submit_many(count, &job.drawing_on(&ask));
            return;
        }
        simulation.submit_many(count, &job);

        // Some applications have a pod of another size too, which may be their driver.
        let mut other = Job {
            demand: self::job("", "cpu=2").demand,
            claims: None,
            labels: Vec::new(),
            ..job
        };
        other.tenancy.driver = ends && simulation.random.bool();
        let is_wanted = other.tenancy.gang.is_none() && simulation.random.u8(..4) == 0;
        if is_wanted && is_accepted(simulation, &other) {
            simulation.submit(&other);
        }
    }

    /// Lets one tick pass, in which the operator may restart or lose its Lease, and the pool may
    /// grow.
    pub fn step(&mut self) {
        let simulation = &mut self.simulation;
        match simulation.random.u8(..120) {
            0 if self.features.delays => simulation.restart(),
            1 if self.features.delays => simulation.step_down(),
            2..30 if self.features.pool => self.autoscale(),
            _ => {}
        }
        self.simulation.step();
    }

    /// May lose a node, edit a queue or release an ask.
    pub fn disturb(&mut self) {
        let simulation = &mut self.simulation;
        let random = &mut simulation.random.fork();
        let node = pick(random, &self.nodes).clone();
        match random.u8(..40) {
            0 if self.features.node_loss => simulation.remove_node(&node.name),
            1..4 if self.features.node_loss => {
                let health = *pick(random, &[Health::Cordoned, Health::NotReady, Health::Ready]);
                simulation.set_node(NodeSpec { health, ..node });
            }
            4..8 if self.features.edits => {
                simulation.set_queue(pick::<&str>(random, &QUEUES), &random_queue(random));
            }
            8 if self.features.edits => simulation.delete_queue(pick::<&str>(random, &LEAVES)),
            9 => {
                let asks = simulation.store().asks.keys();
                if let Some(ask) = random.choice(asks).cloned() {
                    simulation.delete_ask(&ask);
                }
            }
            _ => {}
        }
    }

    /// Puts the nodes and the queues back as they were at first.
    pub fn repair(&mut self) {
        for node in &self.nodes {
            self.simulation.set_node(node.clone());
        }
        for (name, spec) in &self.queues {
            self.simulation.set_queue(name, spec);
        }
        // Half of a gang that has come to be too large for its queue would wait for the rest for
        // ever.
        let simulation = &self.simulation;
        let is_too_large = |pod: &&Pod| {
            let tenancy = tenancy(pod);
            let request = Request {
                copies: tenancy.gang.as_ref().map_or(1, |gang| gang.size),
                ..Request::new("elsewhere", tenancy, &pod.template.info.demand)
            };
            request.copies > 1 && simulation.core.could_ever_run(&request).is_err()
        };
        let too_large = simulation.pods().filter(is_too_large);
        for uid in Vec::from_iter(too_large.map(|pod| pod.info.uid)) {
            self.simulation.end(uid);
        }
    }

    /// Like the real ones, it adds a node only for a pod that is unschedulable and has no
    /// nomination.
    fn autoscale(&mut self) {
        let simulation = &mut self.simulation;
        let is_wanted = simulation.pods().any(|pod| {
            let stage = &pod.info.stage;
            matches!(stage, Stage::Released { unschedulable, .. } if *unschedulable)
                && pod.info.nominated.is_none()
        });
        let present = &simulation.store().nodes;
        let absent = POOL_NODES.iter().find(|name| !present.contains_key(**name));
        if is_wanted && let Some(name) = absent {
            let node = labelled(node(name, "cpu=16 gpu=8"), "pool", "more");
            simulation.set_node(labelled(node, "zone", "east"));
        }
    }
}

pub fn random_job(random: &mut Rng, name: &str) -> Job {
    let requests = [
        "cpu=1",
        "cpu=3",
        "cpu=7",
        "cpu=1 gpu=1",
        "cpu=1 gpu=1",
        "cpu=2 gpu=2",
        "cpu=4 gpu=4",
        "cpu=4 gpu=8",
    ];
    let job = job(
        pick::<&str>(random, &LEAVES),
        pick::<&str>(random, &requests),
    )
    .user(pick::<&str>(random, &["u1", "u2", "u3"]))
    .priority(random.i32(0..5) / 4)
    .app(name);
    match random.u8(0..10) {
        0 | 1 => job.gang(name, random.usize(2..5)),
        2 => job.on("zone", "west"),
        _ => job,
    }
}

fn pick<'a, T>(random: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[random.usize(..choices.len())]
}

fn random_node(random: &mut Rng, index: usize, is_partitioned: bool) -> NodeSpec {
    let size = pick(random, &["cpu=8", "cpu=16 gpu=4", "cpu=16 gpu=8"]);
    let zone = pick(random, &["east", "east", "west"]);
    let node = labelled(node(&format!("n{index}"), size), "zone", zone);
    if is_partitioned && random.bool() {
        labelled(node, PARTITION_LABEL, "x")
    } else {
        node
    }
}

fn random_queue(random: &mut Rng) -> String {
    let capacities = [
        "default: 1w",
        "default: 3w",
        "default: 0%",
        "default: 30%",
        "gpu: 4",
        "gpu: 0, cpu: 6",
    ];
    let settings = [
        "",
        "",
        "ordering: Fair",
        "nodeChoice: Spread",
        "users: {minimumPercent: 30}",
        "users: {limitFactor: 1}",
        "apps: {maxRunning: 3}",
        "priority: 1",
    ];
    let capacity = pick(random, &capacities);
    let ceiling = pick(random, &["", "", "default: 60%", "gpu: 6", "cpu: 12"]);
    let more = pick(random, &settings);
    format!("capacity: {{{capacity}}}, maxCapacity: {{{ceiling}}}, {more}")
}

fn root_queue(features: Features, is_partitioned: bool) -> String {
    let when = |is_on: bool, text| if is_on { text } else { "" };
    let partitions = when(is_partitioned, "x: {exclusive: false}");
    let pools = when(features.pool, POOL);
    let preemption = when(
        features.reclaim,
        "reclaim: Enabled, after: 2s, minRunTime: 2s",
    );
    format!(
        "preemption: {{{preemption}}}, \
         cluster: {{partitions: {{{partitions}}}, nodePools: [{pools}]}}"
    )
}

fn with_random_rule(job: Job, random: &mut Rng, name: &str) -> Job {
    let spread = Relation::Spread(SpreadRule::default());
    let job = job.labelled("role", name);
    match random.u8(..10) {
        0 => job.mounting("data"),
        1 => job.on_host_port(80),
        2 => job.keeping(Relation::Apart, name, HOSTNAME),
        3 => job.keeping(spread, name, "zone"),
        4 => job.keeping(Relation::Near, name, "zone"),
        _ => job,
    }
}

fn is_accepted(simulation: &Simulation, job: &Job) -> bool {
    let request = Request {
        claims: job.claims.as_deref(),
        ..job.request()
    };
    simulation.core.admit(&request).is_ok()
}
