//! What must hold of any cluster and workload. Each case is drawn from a seed. `YARNQ_SEEDS` sets
//! how many there are, and `YARNQ_SEED` picks one.

mod world;

use std::{
    cell::Cell,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use world::{Features, PARTITION_LABEL, QUEUES, World, random_job};
use yarnq::{
    queues::path,
    resources::Amounts,
    scheduler::{Cause, PodUid, Relation, Scheduler, Stage},
    simulate::{Ending, Store},
};

use crate::{fixtures::*, simulation::*};

/// For so many ticks work is submitted and the cluster is disturbed.
const BUSY_TICKS: usize = 60;

/// Gives a core some objects.
type Load<'a> = Box<dyn Fn(&mut Scheduler) + 'a>;

fn for_each_seed(default: u64, check: impl Fn(u64)) {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().unwrap());
    let seeds = match number("YARNQ_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("YARNQ_SEEDS").unwrap_or(default),
    };
    let fails = |seed: &u64| catch_unwind(AssertUnwindSafe(|| check(*seed))).is_err();
    let failed: Vec<_> = seeds.filter(fails).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

/// Keeps the cluster busy and disturbed, repairs it, and plays on until no pod is left that could
/// run. `check` sees every tick.
fn play(world: &mut World, mut check: impl FnMut(&Simulation)) {
    for _ in 0..BUSY_TICKS {
        if world.simulation.random.u8(..4) == 0 {
            world.submit(true);
        }
        world.disturb();
        world.step();
        check(&world.simulation);
    }
    world.repair();
    let mut idle_ticks = 0;
    for _ in 0..20_000 {
        world.step();
        let simulation = &world.simulation;
        check(simulation);
        let holds_nothing = simulation.used().is_empty() && simulation.is_quiet();
        idle_ticks = if holds_nothing { idle_ticks + 1 } else { 0 };
        let mut waiting = simulation.pods().map(|pod| pod.info.uid);
        if idle_ticks > 4 && waiting.all(|uid| could_never_run(simulation, uid)) {
            return;
        }
    }
    let simulation = &world.simulation;
    let left = simulation.pods().map(|pod| {
        let uid = pod.info.uid;
        format!("{uid}: {:?} {:?}\n", pod.info.stage, simulation.reason(uid))
    });
    panic!("these pods never ran:\n{}", left.collect::<String>());
}

/// It may have been accepted under other settings, and rules about other pods play no part in
/// admission.
fn could_never_run(simulation: &Simulation, uid: PodUid) -> bool {
    let reason = simulation.reason(uid).unwrap();
    let app = &tenancy(simulation.pod(uid)).app;
    match reason.cause {
        Cause::RuledOut => true,
        // A new leader does not know that a replacement's peers have finished.
        Cause::GangIncomplete => simulation.finished().any(|peer| tenancy(peer).app == *app),
        Cause::AwaitingDriver => simulation.pods().any(|other| {
            let is_its_driver = tenancy(other).driver && tenancy(other).app == *app;
            is_its_driver && could_never_run(simulation, other.info.uid)
        }),
        Cause::NoSlot => {
            let name = tenancy(simulation.pod(uid)).ask.as_ref().unwrap();
            let ask = simulation.core.ask_named("", name);
            let why = ask.and_then(|ask| simulation.core.explain_ask(ask));
            let cause = why.map(|why| why.reason.cause);
            cause.is_some_and(|cause| cause == Cause::RuledOut || !cause.is_passing())
        }
        cause => !cause.is_passing(),
    }
}

fn size_of_partition(store: &Store, partition: &str) -> Amounts {
    let mut size = Amounts::default();
    for node in store.nodes.values() {
        if node.labels.get(PARTITION_LABEL).map_or("", |name| name) == partition {
            size += &node.allocatable;
        }
    }
    size
}

#[test]
fn whatever_goes_wrong_the_books_are_exact_and_every_pod_runs_in_the_end() {
    for_each_seed(1500, |seed| {
        let mut world = World::new(seed, Features::random(seed));
        let mut ticks = 0;
        play(&mut world, |simulation| {
            ticks += 1;
            if ticks < 2 * BUSY_TICKS || ticks % 16 == 0 {
                simulation.core.audit().unwrap();
            }
        });
    });
}

#[test]
fn no_queue_passes_its_ceiling_and_no_more_is_released_than_the_nodes_hold() {
    for_each_seed(1000, |seed| {
        let features = Features {
            pool: false,
            node_loss: false,
            edits: false,
            ..Features::random(seed)
        };
        let mut is_off_plan = features.contrary_bindings;
        play(&mut World::new(seed, features), |simulation| {
            let sizes = ["", "x"].map(|name| (name, size_of_partition(simulation.store(), name)));
            let all_nodes = sizes[0].1.plus(&sizes[1].1);
            let mut released = simulation.held(|_| true);
            // When a pod lands off its plan, as a hard spread may make it, another may be left with
            // no room.
            is_off_plan |= simulation.pods().any(|pod| {
                let mut rules = pod.info.demand.peer_rules.iter();
                rules.any(|rule| matches!(rule.relation, Relation::Spread(_)))
            });
            if is_off_plan {
                for pod in simulation.pods().filter(|pod| !pod.info.is_gated()) {
                    if pod.assumed.is_none() {
                        released -= &pod.info.demand.request;
                    }
                }
            }
            assert!(released.fits_in(&all_nodes), "{released} of {all_nodes}");
            for name in QUEUES {
                let queue = simulation.core.tree().queue(name);
                let held = simulation.held(|tenancy| path::is_within(&tenancy.queue, name));
                for (resource, held) in held.iter() {
                    let ceilings = sizes.iter().map(|(partition, size)| {
                        queue.ceiling(partition, resource, size.get(resource))
                    });
                    let ceiling: u64 = ceilings.sum();
                    if ceiling < all_nodes.get(resource) || !is_off_plan {
                        assert!(held <= ceiling, "{name} holds {held} {resource}");
                    }
                }
            }
        });
    });
}

#[test]
fn no_work_is_ended_without_a_setting_that_says_so() {
    for_each_seed(1000, |seed| {
        let features = Features {
            reclaim: false,
            ..Features::random(seed)
        };
        let mut world = World::new(seed, features);
        play(&mut world, |_| {});
        let simulation = &world.simulation;
        let may_strand = features.contrary_bindings || features.node_loss || features.pool;
        for (uid, cause) in &simulation.events {
            assert!(may_strand, "{uid} was {cause}");
            if *cause != Cause::Unplaced {
                // Only a gang that never had enough members on nodes to begin is tried again.
                let pod = simulation.ended.iter().find(|pod| pod.info.uid == *uid);
                assert_eq!(*cause, Cause::GangStranded);
                assert_eq!(pod.unwrap().started, None, "{uid} was at work");
            }
        }
        let mut ended = simulation.ended.iter();
        assert!(ended.all(|pod| pod.ending != Ending::Deleted));
    });
}

#[test]
fn pods_land_as_planned_no_gang_is_split_and_no_room_idles() {
    for_each_seed(1500, |seed| {
        let features = Features {
            pool: false,
            delays: false,
            contrary_bindings: false,
            node_loss: false,
            ..Features::random(seed)
        };
        let mut overlooked = None;
        let mut ticks_overlooked = 0;
        play(&mut World::new(seed, features), |simulation| {
            assert_eq!(simulation.split_gangs().first(), None);
            for pod in simulation.pods() {
                let info = &pod.info;
                assert!(
                    !matches!(info.stage, Stage::Released { .. }),
                    "{} is unbound",
                    info.uid
                );
                if info.nominated.is_some() {
                    assert_eq!(info.nominated.as_ref(), info.node(), "{}", info.uid);
                }
            }
            // A right to reserved room that comes from another queue's change is noticed at the
            // next tick.
            let before = std::mem::replace(&mut overlooked, simulation.overlooked());
            let is_still = overlooked.is_some() && overlooked == before;
            ticks_overlooked = if is_still { ticks_overlooked + 1 } else { 0 };
            assert!(ticks_overlooked < 3, "{overlooked:?} could start");
        });
    });
}

#[test]
fn with_steady_demand_evictions_stop_and_none_is_wasted() {
    let evicted = Cell::new(0);
    for_each_seed(1500, |seed| {
        let features = Features {
            reclaim: true,
            rules: seed % 2 == 0,
            ..Features::default()
        };
        let mut world = World::new(seed, features);
        let mut preemptors = BTreeMap::new();
        let mut settled = 0;
        for tick in 0..360 {
            if tick < BUSY_TICKS && tick % 4 == 0 {
                world.submit(false);
            }
            world.step();
            let simulation = &world.simulation;
            for pod in simulation.pods().filter(|pod| pod.info.is_gated()) {
                if simulation.cause(pod.info.uid) == Cause::AwaitingPreemption {
                    preemptors.entry(pod.info.uid).or_insert(tick);
                }
            }
            preemptors.retain(|uid, _| !simulation.is_bound(*uid));
            let all_are_recent = preemptors.values().all(|since| tick - since < 16);
            assert!(all_are_recent, "evictions did not start {preemptors:?}");
            if tick == 280 {
                settled = simulation.evicted().len();
            }
        }
        assert_eq!(world.simulation.evicted().len(), settled);
        evicted.set(evicted.get() + settled);
    });
    assert!(evicted.get() > 0);
}

#[test]
fn no_order_of_events_changes_a_verdict_or_a_status() {
    for_each_seed(300, |seed| {
        let features = Features {
            asks: true,
            rules: true,
            ..Features::default()
        };
        let mut world = World::new(seed, features);
        for _ in 0..10 {
            world.submit(false);
        }
        let simulation = &mut world.simulation;
        simulation.run(3);
        let probes = (0..20).map(|_| random_job(&mut simulation.random, "probe"));
        let probes: Vec<_> = probes.collect();
        let answers = |core: &Scheduler| {
            let verdicts = probes.iter().map(|job| core.admit(&job.request()));
            let views = QUEUES.map(|name| core.queue_view(name).unwrap());
            let views = views.map(|view| (view.total, view.findings, view.waiting_pods));
            (Vec::from_iter(verdicts), views)
        };
        let before = answers(&simulation.core);
        simulation.restart();
        assert_eq!(answers(&simulation.core), before);
        assert_eq!(answers(&loaded_by_a_detour(simulation)), before);
    });
}

/// A core that has the same objects, but has settled after each, and has been in states that were
/// later undone.
fn loaded_by_a_detour(simulation: &mut Simulation) -> Scheduler {
    let mut random = simulation.random.fork();
    let store = simulation.store();
    let mut loads: Vec<Load> = Vec::new();
    for (name, spec) in &store.queues {
        loads.push(Box::new(|core| {
            core.set_queue(name, Some(Ok(spec.clone())));
        }));
    }
    for node in store.nodes.values() {
        loads.push(Box::new(|core| core.update_node(node.clone())));
    }
    for (claim, volume) in &store.volumes {
        loads.push(Box::new(|core| {
            core.set_volume(claim, Some(volume.clone()));
        }));
    }
    for ask in store.asks.values() {
        loads.push(Box::new(|core| core.update_ask(ask.clone())));
    }
    loads.push(Box::new(|core| {
        for pod in store.pods.values() {
            core.update_pod(pod.info.clone());
        }
    }));
    random.shuffle(&mut loads);

    let mut core = Scheduler::default();
    set_queue(&mut core, "root.a.passing", "maxAllocation: {cpu: 1}");
    for load in loads {
        load(&mut core);
        core.set_time(core.now() + TICK);
        core.settle();
    }
    core.set_queue("root.a.passing", None);
    core.settle();
    core
}
