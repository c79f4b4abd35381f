//! Pods churn through tight queues. In each round a fault strikes and a ceiling changes; then the
//! churn stops, so that no later event can hide what the fault left wrong. `YARNQ_FAULTS` sets how
//! many rounds, and `YARNQ_SEED` their course.

mod witness;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::sync::Mutex;
use witness::{Pods, Witness};
use yarnq::sandbox::{NAMESPACE, Operator, Port, Process};

use crate::{cable::Cable, harness::*, manifests::*, replicas::second_replica};

scenarios![no_fault_lets_a_release_pass_a_ceiling_or_leaves_a_pod_gated];

const QUEUES: [&str; 3] = ["root.p", "root.p.a", "root.p.b"];
/// One for each queue, in pods. The nodes have room for more, so only yarnq holds these.
type Ceilings = [usize; 3];
const BACKLOG: usize = 12;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillLeader,
    StopLeader,
    PauseLeader,
    DeleteLease,
    RestartApiServer,
    ExpireWatches,
    CutConnections,
    RefuseWrites,
    FailWrites,
    FlapNode,
}

const FAULTS: [Fault; 10] = [
    Fault::KillLeader,
    Fault::StopLeader,
    Fault::PauseLeader,
    Fault::DeleteLease,
    Fault::RestartApiServer,
    Fault::ExpireWatches,
    Fault::CutConnections,
    Fault::RefuseWrites,
    Fault::FailWrites,
    Fault::FlapNode,
];

fn no_fault_lets_a_release_pass_a_ceiling_or_leaves_a_pod_gated(c: &mut Cluster) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let count = setting("YARNQ_FAULTS", FAULTS.len() as u64);
    let seed = setting("YARNQ_SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut ceilings = [5, 3, 4];
    c.spent = true;
    c.install(&["webhook.timeoutSeconds=1"]);
    c.nodes("n0 n1 n2", "cpu=4", "");
    for (queue, ceiling) in QUEUES.into_iter().zip(ceilings) {
        set_ceiling(c, queue, ceiling);
    }
    c.await_queues();
    let cable = Cable::lay(c);
    let mut second = second_replica(c);
    let witness = Witness::default();
    let turn = Arc::new(Mutex::new(()));
    let watching = spawn(witness.clone().watch(c.plane.client.clone()));
    let churning = spawn(churn(
        c.plane.client.clone(),
        witness.clone(),
        turn.clone(),
        random.fork(),
    ));

    let mut due = Vec::new();
    let mut total = 0;
    for round in 1..=count {
        if due.is_empty() {
            due = FAULTS.to_vec();
            random.shuffle(&mut due);
        }
        let fault = due.pop().unwrap();
        let before = ceilings;
        let changed = random.usize(..QUEUES.len());
        // From loose to tight or back, since a small change seldom bears on any release.
        ceilings[changed] = random.usize(if before[changed] > 2 { 1..3 } else { 5..8 });
        let mut generation = 0;
        strike(c, &mut second, &cable, fault, random.u8(0..3), |c| {
            generation = set_ceiling(c, QUEUES[changed], ceilings[changed]);
        });
        let goal = witness.record().releases.len() + random.usize(1..12);
        until(|| {
            expect(
                witness.record().releases.len() >= goal,
                format!("releases have not resumed after {fault:?}"),
            )
        });

        let _still = block_on(turn.lock());
        until(|| {
            is_settled(c, &witness, ceilings)
                .map_err(|complaint| format!("after {fault:?}, {complaint}"))
        });
        let change = (QUEUES[changed].to_owned(), generation);
        let in_force = until(|| {
            witness
                .record()
                .acknowledged
                .get(&change)
                .copied()
                .ok_or("no new status".into())
        });
        let releases = std::mem::take(&mut witness.record().releases);
        for release in &releases {
            for index in above(&release.pods.0[&release.pod].queue) {
                // Until the queue's status shows the change, either ceiling may hold.
                let ceiling = ceilings[index].max(if release.not_before < in_force {
                    before[index]
                } else {
                    0
                });
                let queue = QUEUES[index];
                let pod = &release.pod;
                let held = release.pods.held_in(QUEUES[index]);
                assert!(
                    held <= ceiling,
                    "after {fault:?}, {pod} took {queue} to {held} of {ceiling}"
                );
            }
        }
        total += releases.len();
        println!(
            "fault {round} of {count}: {fault:?}, ceilings {ceilings:?}, {total} releases so far"
        );
    }
    churning.abort();
    until(|| {
        c.kubectl("delete pods --field-selector status.phase=Running --wait=false");
        expect(
            c.pods("", |pod| !has_succeeded(pod)).is_empty(),
            "some pods have never run",
        )
    });
    for queue in QUEUES {
        c.status(queue, "used", json!({}));
    }
    watching.abort();
}

/// Returns the queue's generation.
fn set_ceiling(c: &Cluster, queue: &str, pods: usize) -> i64 {
    let manifest = object("Queue", queue, &format!("maxCapacity: {{cpu: {pods}}}"));
    until(|| {
        c.kubectl_as(
            "admin",
            "apply -f - -o jsonpath={.metadata.generation}",
            &manifest,
        )
    })
    .parse()
    .unwrap()
}

/// The places in [`QUEUES`] of a leaf and its parent.
fn above(leaf: &str) -> impl Iterator<Item = usize> {
    (0..QUEUES.len()).filter(move |index| leaf.starts_with(QUEUES[*index]))
}

/// Whether the witness has seen everything, no gated pod has room, and each queue is charged for
/// what it holds.
fn is_settled(c: &Cluster, witness: &Witness, ceilings: Ceilings) -> Result<(), String> {
    let api = Api::<Pod>::all(c.plane.client.clone());
    let mut pods = Pods::default();
    block_on(api.list(&ListParams::default()))
        .unwrap()
        .iter()
        .for_each(|pod| pods.put(pod));
    expect(witness.record().pods == pods, "the witness is behind")?;
    for (name, pod) in pods.gated() {
        let full = above(&pod.queue).any(|index| pods.held_in(QUEUES[index]) >= ceilings[index]);
        expect(full, format!("{name} is gated with room for it"))?;
    }
    QUEUES.into_iter().try_for_each(|queue| {
        let object = c.get(&format!("/apis/yarnq.io/v1alpha1/queues/{queue}"));
        let held = pods.held_in(queue);
        let used = object["status"]["used"]["cpu"].as_str().unwrap_or("0");
        expect(
            used == held.to_string(),
            format!("{queue} holds {held} but is charged for {used}"),
        )
    })
}

/// Calls `meanwhile` once, at the worst moment.
fn strike(
    c: &mut Cluster,
    second: &mut Operator,
    cable: &Cable,
    fault: Fault,
    node: u8,
    mut meanwhile: impl FnMut(&Cluster),
) {
    let leads = |operator: &Operator| metric(operator, "yarnq_leader").map(|leads| leads == 1);
    let first_leads = until(|| {
        let first_leads = leads(&c.operator)?;
        expect(
            first_leads != leads(second)?,
            "there is not just one leader",
        )?;
        Ok(first_leads)
    });
    let leader = if first_leads { &c.operator } else { &*second };
    let leader = leader.process.as_ref().map(Process::id).unwrap();
    match fault {
        Fault::KillLeader | Fault::StopLeader => {
            c.signal(
                leader,
                if matches!(fault, Fault::KillLeader) {
                    "KILL"
                } else {
                    "TERM"
                },
            );
            meanwhile(c);
            let operator = if first_leads { &mut c.operator } else { second };
            until(|| {
                expect(
                    operator.process.as_mut().unwrap().check().is_err(),
                    "the leader is still running",
                )
            });
            block_on(operator.start(&c.plane)).unwrap();
        }
        Fault::PauseLeader => {
            c.signal(leader, "STOP");
            meanwhile(c);
            until(|| {
                expect(
                    leads(if first_leads { second } else { &c.operator })?,
                    "nobody has taken over",
                )
            });
            c.signal(leader, "CONT");
        }
        Fault::DeleteLease => {
            c.kubectl(&format!("delete lease yarnq -n {NAMESPACE} --wait=false"));
            meanwhile(c);
        }
        Fault::CutConnections => {
            cable.cut();
            meanwhile(c);
        }
        Fault::RestartApiServer => {
            block_on(c.plane.restart()).unwrap();
            meanwhile(c);
        }
        Fault::ExpireWatches => {
            // A new API server has no history, so the watches of a process that slept through a
            // change are too old.
            c.signal(leader, "STOP");
            meanwhile(c);
            c.kubectl("delete pods --field-selector status.phase=Succeeded --wait=false");
            block_on(c.plane.restart()).unwrap();
            c.signal(leader, "CONT");
        }
        Fault::RefuseWrites | Fault::FailWrites => {
            let port = Port::reserve().unwrap();
            let refuse = matches!(fault, Fault::RefuseWrites);
            let obstacle = if refuse {
                refusing_policy(&format!("!{BY_OPERATOR}"))
            } else {
                dead_webhook(&port)
            };
            let failures = || {
                [&c.operator, &*second]
                    .map(|each| metric(each, "yarnq_write_failures_total").unwrap())
            };
            let before = failures().iter().sum::<u64>();
            c.apply(&obstacle);
            until(|| {
                expect(
                    failures().iter().sum::<u64>() > before + 5,
                    "no write has failed",
                )
            });
            meanwhile(c);
            c.await_queues();
            c.kubectl_as("admin", "delete -f -", &obstacle).unwrap();
        }
        Fault::FlapNode => {
            for ready in ["False", "True", "Unknown", "True"] {
                let change =
                    format!("{{status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}}}");
                c.patch(&format!("node n{node} --subresource status"), &change);
            }
            meanwhile(c);
        }
    }
}

/// Keeps a backlog, and ends running pods in each of the ways that pods end. It rests while another
/// holds `turn`.
async fn churn(client: Client, witness: Witness, turn: Arc<Mutex<()>>, mut random: fastrand::Rng) {
    let pods = Api::<Pod>::namespaced(client, "default");
    let mut pace = tokio::time::interval(Duration::from_millis(50));
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for number in 0..u64::MAX {
        pace.tick().await;
        let _turn = turn.lock().await;
        let Some(seen) = Some(witness.record())
            .filter(|record| record.current)
            .map(|record| record.pods.clone())
        else {
            continue;
        };
        // These fail while the API server or the webhooks are down.
        if seen.gated().count() < BACKLOG {
            let pod = pod(&format!("p{number}"), QUEUES[random.usize(1..3)], "cpu=1");
            drop(
                pods.create(
                    &PostParams::default(),
                    &serde_json::from_value(pod.0).unwrap(),
                )
                .await,
            );
        }
        let running: Vec<_> = seen
            .0
            .iter()
            .filter(|(_, pod)| pod.running)
            .map(|(name, _)| name)
            .collect();
        let Some(name) = random.choice(running) else {
            continue;
        };
        let success = Patch::Merge(json!({"status": {"phase": "Succeeded"}}));
        match random.u8(0..4) {
            0 => drop(
                pods.patch_status(name, &PatchParams::default(), &success)
                    .await,
            ),
            1 => drop(pods.delete(name, &DeleteParams::default()).await),
            2 => drop(
                pods.delete(name, &DeleteParams::default().grace_period(0))
                    .await,
            ),
            _ => {}
        }
    }
}
