//! The textbook policies, to compare with: one line in the order of submission, onto the fullest
//! nodes that fit.
//!
//! They refuse the jobs that yarnq would, and otherwise know nothing of queues, priorities or
//! partitions.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{Cluster, Fate, Job, Outcome, Policy, Setup, cluster::kube_scheduler, jobs};
use crate::{Map, resources::Amounts};

/// So many of a job's pods on each of some nodes.
type Placement = Vec<(usize, usize)>;

/// What is free on each node.
#[derive(Clone)]
struct Room(Vec<Amounts>);

/// Jobs of one size share this, so that one failure to fit answers for all of them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Size {
    request: Amounts,
    pods: usize,
    nodes: Vec<usize>,
}

struct Running {
    size: usize,
    placement: Placement,
    /// By its declared run time. One that has none is not expected to end.
    expected_end: Duration,
}

/// When EASY expects the first job in line to start, and what will be free by then.
struct Shadow {
    size: usize,
    time: Duration,
    room: Room,
}

struct Baseline<'a> {
    policy: Policy,
    jobs: &'a [Job],
    outcomes: Vec<Outcome>,
    sizes: Vec<Size>,
    room: Room,
    /// Each job's index, and that of its size.
    waiting: VecDeque<(usize, usize)>,
    /// By real end, and then by job.
    running: BTreeMap<(Duration, usize), Running>,
}

pub(super) fn replay(
    jobs: &[Job],
    setup: &Setup,
    policy: Policy,
    progress: &dyn Fn(usize),
) -> Vec<Outcome> {
    let node_sizes = setup.nodes.iter().map(|node| node.allocatable.clone());
    let empty = Room(node_sizes.collect());
    let mut baseline = Baseline {
        policy,
        jobs,
        outcomes: vec![Outcome::default(); jobs.len()],
        sizes: Vec::new(),
        room: empty.clone(),
        waiting: VecDeque::new(),
        running: BTreeMap::new(),
    };
    let mut idle_cluster = Cluster::new(setup.clone(), 0);
    let mut known_sizes = Map::default();
    for (index, job) in jobs.iter().enumerate() {
        baseline.run_until(job.submit);
        match jobs::admit(&mut idle_cluster, job) {
            Ok((tenancy, demand)) => {
                baseline.outcomes[index].queue = Some(tenancy.queue);
                let key = (demand.clone(), job.pods);
                let size = *known_sizes.entry(key).or_insert_with(|| {
                    let accepts = |node: &usize| {
                        kube_scheduler::accepts(&demand.constraint, &setup.nodes[*node])
                    };
                    baseline.sizes.push(Size {
                        request: demand.request.clone(),
                        pods: job.pods,
                        nodes: (0..setup.nodes.len()).filter(accepts).collect(),
                    });
                    baseline.sizes.len() - 1
                });
                // A job that only cordoned nodes could hold would block the line for ever.
                if empty.holds(&baseline.sizes[size]) {
                    baseline.waiting.push_back((index, size));
                }
            }
            Err(reason) => baseline.outcomes[index].fate = Fate::Refused(reason),
        }
        baseline.schedule(job.submit);
        progress(index + 1);
    }
    baseline.run_until(Duration::MAX);
    baseline.outcomes
}

impl Baseline<'_> {
    fn run_until(&mut self, limit: Duration) {
        while let Some(next) = self.running.first_entry() {
            let (now, _) = *next.key();
            if now > limit {
                return;
            }
            let ended = next.remove();
            self.room.give(&self.sizes[ended.size], &ended.placement);
            let next_end = self.running.first_key_value().map(|((end, _), _)| *end);
            if next_end != Some(now) {
                self.schedule(now);
            }
        }
    }

    /// Goes down the line once, and starts what the policy allows.
    fn schedule(&mut self, now: Duration) {
        let mut shadow: Option<Shadow> = None;
        let mut too_large = vec![false; self.sizes.len()];
        let mut place_in_line = 0;
        while let Some(&(index, size)) = self.waiting.get(place_in_line) {
            too_large[size] = too_large[size] || !self.room.holds(&self.sizes[size]);
            if too_large[size] {
                match self.policy {
                    Policy::Fifo => return,
                    Policy::Easy if shadow.is_none() => shadow = Some(self.shadow(size, now)),
                    _ => {}
                }
                place_in_line += 1;
                continue;
            }
            let run_time = self.jobs[index].run_time;
            let running = Running {
                size,
                placement: self.room.place(&self.sizes[size]),
                expected_end: run_time.map_or(Duration::MAX, |run_time| now + run_time),
            };
            let may_pass = |shadow: &mut Shadow| shadow.admit(&running, &self.sizes);
            if shadow.as_mut().is_none_or(may_pass) {
                self.waiting.remove(place_in_line);
                self.start(index, running, now);
            } else {
                place_in_line += 1;
            }
        }
    }

    fn start(&mut self, index: usize, running: Running, now: Duration) {
        let end = now + self.jobs[index].duration;
        self.outcomes[index].fate = Fate::Finished;
        self.outcomes[index].runs.push(now..end);
        self.room
            .take(&self.sizes[running.size], &running.placement);
        self.running.insert((end, index), running);
    }

    /// Ends the running jobs on paper, in the order expected, until `size` fits.
    fn shadow(&self, size: usize, now: Duration) -> Shadow {
        let mut by_end: Vec<_> = self.running.values().collect();
        by_end.sort_by_key(|running| running.expected_end);
        let mut shadow = Shadow {
            size,
            time: now,
            room: self.room.clone(),
        };
        for running in by_end {
            if running.expected_end > shadow.time && shadow.room.holds(&self.sizes[size]) {
                break;
            }
            shadow.time = shadow.time.max(running.expected_end);
            shadow
                .room
                .give(&self.sizes[running.size], &running.placement);
        }
        shadow
    }
}

impl Shadow {
    /// Lets a job pass the first in line if it should end in time, or takes only room that the
    /// first will not need.
    fn admit(&mut self, job: &Running, sizes: &[Size]) -> bool {
        if job.expected_end <= self.time && job.expected_end != Duration::MAX {
            return true;
        }
        self.room.take(&sizes[job.size], &job.placement);
        let harmless = self.room.holds(&sizes[self.size]);
        if !harmless {
            self.room.give(&sizes[job.size], &job.placement);
        }
        harmless
    }
}

impl Room {
    fn copies(&self, size: &Size, node: usize) -> usize {
        size.request
            .copies_in(|resource| self.0[node].get(resource))
    }

    fn holds(&self, size: &Size) -> bool {
        let mut copies = 0;
        size.nodes.iter().any(|node| {
            copies += self.copies(size, *node);
            copies >= size.pods
        })
    }

    /// The size must fit.
    fn place(&self, size: &Size) -> Placement {
        let key = size.request.packing_resource();
        let mut nodes = size.nodes.clone();
        nodes.retain(|node| self.copies(size, *node) > 0);
        nodes.sort_by_cached_key(|node| self.0[*node].get(key));
        let mut placement = Placement::new();
        let mut left = size.pods;
        for node in nodes {
            let count = self.copies(size, node).min(left);
            placement.push((node, count));
            left -= count;
            if left == 0 {
                break;
            }
        }
        placement
    }

    fn take(&mut self, size: &Size, placement: &Placement) {
        for (node, count) in placement {
            self.0[*node] -= &size.request.times(*count);
        }
    }

    fn give(&mut self, size: &Size, placement: &Placement) {
        for (node, count) in placement {
            self.0[*node] += &size.request.times(*count);
        }
    }
}
