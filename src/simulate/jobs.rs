//! A trace's jobs as pods: submitted to a [`Cluster`] as the webhooks would admit them, and
//! followed to their end.

use std::{sync::Arc, time::Duration};

use super::{Cluster, Ending, Fate, Job, Outcome, Pod, PodTemplate, Setup};
use crate::{
    Name,
    api::{markers, schema::MAX_GANG},
    nodes::{Constraint, Labels, Toleration},
    queues::{Standing, Submission},
    scheduler::{Cause, Demand, GangTag, Owner, PodInfo, Reason, Request, Role, Tenancy},
    time::Time,
};

const NAMESPACE: &str = "default";
const UNNAMED_USER: &str = "nobody";

pub(super) fn replay(jobs: &[Job], setup: &Setup, progress: &dyn Fn(usize)) -> Vec<Outcome> {
    let mut cluster = Cluster::new(setup.clone(), 0);
    let mut outcomes = vec![Outcome::default(); jobs.len()];
    for (index, job) in jobs.iter().enumerate() {
        cluster.run_until(Time::default() + job.submit);
        record_ends(&mut cluster, &mut outcomes);
        match admit(&mut cluster, job) {
            Ok((tenancy, demand)) => {
                outcomes[index].queue = Some(tenancy.queue.clone());
                let info = PodInfo {
                    namespace: NAMESPACE.into(),
                    demand,
                    role: Role::Queued(Box::new(tenancy)),
                    ..PodInfo::default()
                };
                let template = Arc::new(PodTemplate {
                    info,
                    runs_for: Some(job.duration),
                    job: index,
                });
                for _ in 0..job.pods {
                    cluster.submit(&template);
                }
            }
            Err(reason) => outcomes[index].fate = Fate::Refused(reason),
        }
        progress(index + 1);
    }
    cluster.run_to_end();
    record_ends(&mut cluster, &mut outcomes);
    outcomes
}

/// Places the job in a queue and judges it, as the webhooks do. A queue that would be created for
/// it is created.
pub(super) fn admit(cluster: &mut Cluster, job: &Job) -> Result<(Tenancy, Arc<Demand>), Reason> {
    if job.pods > MAX_GANG {
        return Err(Cause::InvalidPod.because(format!("a gang may have {MAX_GANG} pods.")));
    }
    let own_name = Name::from(format!("line-{}", job.line));
    let app = job.app.clone().unwrap_or_else(|| own_name.clone());
    let who = markers::identity(job.user.as_deref().unwrap_or(UNNAMED_USER), Vec::new());
    let queue = cluster.core.tree().place(&Submission {
        named: job.queue.as_deref(),
        who: &who,
        namespace: NAMESPACE,
        namespace_default: None,
        service_account: "default",
        app: &app,
        labels: &Labels::new(),
    })?;
    let gang = GangTag {
        name: own_name.clone(),
        size: job.pods,
    };
    let tenancy = Tenancy {
        queue: queue.path.clone(),
        who: Arc::new(who),
        app,
        gang: (job.pods > 1).then(|| Box::new(gang)),
        priority: job.priority,
        owner: Owner::Job(own_name),
        ..Tenancy::default()
    };
    let demand = Arc::new(demand(cluster, job));
    cluster.core.admit(&Request {
        copies: job.pods,
        ..Request::new(NAMESPACE, &tenancy, &demand)
    })?;
    if queue.standing == Standing::AutoCreatable {
        cluster.set_queue(&queue.path, Some(queue.spec.as_ref().clone()));
    }
    Ok((tenancy, demand))
}

/// GPU nodes are often tainted with the name of their resource, which the pods that ask for it are
/// made to tolerate.
fn demand(cluster: &Cluster, job: &Job) -> Demand {
    let request = cluster.core.types().canonical_amounts(&job.pod_request());
    let tolerations = request.accelerators().map(|resource| Toleration {
        key: resource.as_str().into(),
        ..Toleration::ANY
    });
    let constraint = Constraint {
        tolerations: tolerations.collect(),
        ..Constraint::default()
    };
    Demand {
        request,
        constraint,
        ..Demand::default()
    }
}

fn record_ends(cluster: &mut Cluster, outcomes: &mut [Outcome]) {
    cluster.events.clear();
    for pod in cluster.ended.drain(..) {
        record_end(&mut outcomes[pod.template.job], &pod);
    }
}

/// The pods of a gang start at one time, so all but the first to end add nothing.
fn record_end(outcome: &mut Outcome, pod: &Pod) {
    let on_trace_clock = |time: Time| -> Duration { time.since(Time::default()) };
    let end = on_trace_clock(pod.ends.unwrap_or_default());
    match pod.ending {
        Ending::Finished => outcome.fate = Fate::Finished,
        Ending::Deleted => outcome.fate = Fate::CutShort(end),
        Ending::Evicted => {}
    }
    let Some(start) = pod.started.map(on_trace_clock) else {
        return;
    };
    if outcome.runs.last().is_none_or(|run| run.start != start) {
        outcome.runs.push(start..end);
        outcome.evictions += usize::from(pod.ending == Ending::Evicted);
    }
}
