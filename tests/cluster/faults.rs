//! Pods churn through tight queues while faults strike, and a watcher that shares nothing with the operator counts.
//! `YARNQ_FAULTS` sets how many faults, and `YARNQ_SEED` their order.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::PostParams,
    runtime::watcher::{Config, Event, watcher},
};
use serde_json::json;
use yarnq::sandbox::{Operator, Process};

use crate::{harness::*, manifests::*, operations::second_replica};

scenarios![no_fault_lets_a_release_pass_a_ceiling_or_leaves_a_pod_gated];

/// In pods of one CPU. The nodes have room for more, so only yarnq holds these.
const CEILINGS: [(&str, usize); 3] = [("root.p", 5), ("root.p.a", 3), ("root.p.b", 4)];
const BACKLOG: usize = 12;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillLeader,
    PauseLeader,
    RestartApiServer,
    ExpireWatches,
    FailWrites,
    FlapNode,
}

#[derive(Default)]
struct Seen {
    releases: AtomicUsize,
    waiting: AtomicUsize,
    breaches: AtomicUsize,
}

fn no_fault_lets_a_release_pass_a_ceiling_or_leaves_a_pod_gated(c: &mut Cluster) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (count, mut random) = (setting("YARNQ_FAULTS", 6), fastrand::Rng::with_seed(setting("YARNQ_SEED", 1)));
    c.spent = true;
    c.install(&["webhook.timeoutSeconds=1"]);
    c.nodes("n0 n1 n2", "cpu=4", "");
    for (name, ceiling) in CEILINGS {
        c.queues(&[(name, &format!("maxCapacity: {{cpu: {ceiling}}}"))]);
    }
    let (mut second, seen) = (second_replica(c), Arc::new(Seen::default()));
    let watching = spawn(watch(c.plane.client.clone(), seen.clone()));
    let churning = spawn(churn(c.plane.client.clone(), seen.clone(), random.fork()));

    let mut due = Vec::new();
    for _ in 0..count {
        if due.is_empty() {
            due = vec![
                Fault::KillLeader,
                Fault::PauseLeader,
                Fault::RestartApiServer,
                Fault::ExpireWatches,
                Fault::FailWrites,
                Fault::FlapNode,
            ];
            random.shuffle(&mut due);
        }
        let fault = due.pop().unwrap();
        strike(c, &mut second, fault, &mut random);
        let goal = seen.releases.load(Relaxed) + random.usize(1..12);
        until(|| expect(seen.releases.load(Relaxed) >= goal, format!("releases have not resumed after {fault:?}")));
        assert_eq!(seen.breaches.load(Relaxed), 0, "after {fault:?}");
    }
    churning.abort();
    c.counts("", |pod| !has_succeeded(pod), 0);
    for (name, _) in CEILINGS {
        c.status(name, "used", json!({}));
    }
    watching.abort();
    assert_eq!(seen.breaches.load(Relaxed), 0);
    println!("{count} faults, {} releases", seen.releases.load(Relaxed));
}

fn strike(c: &mut Cluster, second: &mut Operator, fault: Fault, random: &mut fastrand::Rng) {
    let leads = |operator: &Operator| metric(operator, "yarnq_leader") == 1;
    let first_leads =
        until(|| Some(leads(&c.operator)).filter(|first| *first != leads(second)).ok_or("no one leader".into()));
    let leader = if first_leads { &c.operator } else { &*second }.process.as_ref().map(Process::id).unwrap();
    match fault {
        Fault::KillLeader => block_on(if first_leads { &mut c.operator } else { second }.start(&c.plane)).unwrap(),
        Fault::PauseLeader => {
            c.signal(leader, "STOP");
            until(|| expect(leads(if first_leads { second } else { &c.operator }), "nobody has taken over"));
            c.signal(leader, "CONT");
        }
        Fault::RestartApiServer => block_on(c.plane.restart_api_server()).unwrap(),
        Fault::ExpireWatches => {
            // A new API server has no history, so the watches of a process that slept through a change are too old.
            c.signal(leader, "STOP");
            c.kubectl("delete pods --field-selector status.phase=Succeeded --wait=false");
            block_on(c.plane.restart_api_server()).unwrap();
            c.signal(leader, "CONT");
        }
        Fault::FailWrites => {
            let (policy, failures) =
                (refusing_policy("!request.userInfo.username.endsWith(':yarnq')"), "yarnq_write_failures_total");
            let failures = || c.metric(failures) + metric(second, failures);
            let before = failures();
            c.apply(&policy);
            until(|| expect(failures() > before, "no write has failed"));
            c.kubectl_as("admin", "delete -f -", &policy).unwrap();
        }
        Fault::FlapNode => {
            let node = format!("node n{} --subresource status", random.u8(0..3));
            for ready in ["False", "True", "Unknown", "True"] {
                c.patch(&node, &format!("{{status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}}}"));
            }
        }
    }
}

async fn churn(client: Client, seen: Arc<Seen>, mut random: fastrand::Rng) {
    let (pods, mut pace) =
        (Api::<Pod>::namespaced(client, "default"), tokio::time::interval(Duration::from_millis(100)));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for number in 0_u64..u64::MAX {
        pace.tick().await;
        if seen.waiting.load(Relaxed) < BACKLOG {
            let pod = pod(&format!("p{number}"), CEILINGS[random.usize(1..3)].0, "cpu=1").lasting(0.3 + random.f32());
            // Creating fails while the API server or the webhooks are down.
            drop(pods.create(&PostParams::default(), &serde_json::from_value(pod.0).unwrap()).await);
        }
    }
}

async fn watch(client: Client, seen: Arc<Seen>) {
    // Each live pod's queue, and whether it is released.
    let (mut pods, mut listing) = (HashMap::new(), false);
    let mut events = std::pin::pin!(watcher(Api::<Pod>::all(client), Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => (pods, listing) = (HashMap::new(), true),
            Ok(Event::InitDone) => listing = false,
            Ok(Event::Apply(pod) | Event::InitApply(pod))
                if pod.status.as_ref().unwrap().phase.as_deref() != Some("Succeeded") =>
            {
                let released = pod.spec.as_ref().unwrap().scheduling_gates.is_none();
                let before = pods.insert(pod.uid(), (pod.labels()["yarnq.io/queue"].clone(), released));
                seen.releases.fetch_add(usize::from(released && before.is_some_and(|(_, was)| !was)), Relaxed);
            }
            Ok(Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod)) => drop(pods.remove(&pod.uid())),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        let held = |name| pods.values().filter(|(queue, released)| *released && queue.starts_with(name)).count();
        seen.breaches
            .fetch_add(CEILINGS.iter().filter(|(name, ceiling)| !listing && held(name) > *ceiling).count(), Relaxed);
        seen.waiting.store(pods.values().filter(|(_, released)| !released).count(), Relaxed);
    }
}
