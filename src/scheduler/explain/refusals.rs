//! Why something could never run, and what to do about it.

use std::fmt;

use super::in_partition;
use crate::{
    Name,
    queues::{Queue, Standing},
    resources::{Amounts, Resource},
    scheduler::{
        Cause, Reason,
        policy::{
            AskMismatch, BesideDriver, HardCeiling, NodeMismatch, Obstruction, Refusal, Resize,
            SizeLimit, TooLarge, admission::Caveat,
        },
    },
};

const AUTOSCALING_HINT: &str = "If an autoscaler could add such a node, declare its pool in \
    spec.cluster.nodePools of queue root, or set nodeFit: Ignore there.";

impl From<Box<Refusal>> for Reason {
    fn from(refusal: Box<Refusal>) -> Reason {
        match *refusal {
            Refusal::AccessDenied {
                user,
                namespace,
                queue,
            } => Cause::AccessDenied.because(format!(
                "user {user:?} in namespace {namespace} may not submit to queue {queue}: no \
                 spec.submit list on it or above it names them. Ask its administrator, or use \
                 another queue."
            )),
            Refusal::UnfitQueue(queue) => unfit_queue(&queue),
            Refusal::QueueStopped { queue, by } => Cause::QueueStopped.because(format!(
                "queue {queue} takes no new applications (spec.state of {by} is Stopped). Use \
                 another queue."
            )),
            Refusal::TooManyApps { queue, most } => Cause::TooManyApps.because(format!(
                "queue {queue} already has its {most} applications (spec.apps.maxTotal). Submit \
                 again when one has ended."
            )),
            Refusal::Priority {
                asked,
                most,
                queue,
                set_by,
            } => Cause::ExceedsMaxPriority.because(format!(
                "priority {asked} is above the {most} that queue {queue} allows \
                 (spec.apps.maxPriority of {set_by}). Ask for {most} or less."
            )),
            Refusal::Ask { name, mismatch } => ask_mismatch(&name, &mismatch),
            Refusal::UnknownPartition(name) => Cause::UnknownPartition.because(format!(
                "there is no partition {name:?}. Partitions are declared in \
                 spec.cluster.partitions of queue root."
            )),
            Refusal::PartitionClosed { queue, partition } => Cause::AccessDenied.because(format!(
                "queue {queue} may not use partition {partition} (spec.partitions). Use another \
                 queue or partition."
            )),
            Refusal::AmbiguousPartition(partitions) => Cause::AmbiguousPartition.because(format!(
                "partitions {} could each hold this pod. Choose one with the label \
                 yarnq.io/partition.",
                list(&partitions)
            )),
            Refusal::OnlyClosedPartitions { queue, partitions } => {
                Cause::AccessDenied.because(format!(
                    "only partition {} can hold this pod, and queue {queue} may not use it \
                 (spec.partitions). Use another queue.",
                    list(&partitions)
                ))
            }
            Refusal::UnknownResource {
                resource,
                asked,
                lookalike,
            } => unknown_resource(&resource, asked, lookalike.as_ref()),
            Refusal::TooLarge(refusal) => too_large(&refusal),
            Refusal::AboveCeiling {
                pods,
                asked,
                partition,
                ceiling,
            } => above_ceiling(pods, asked, &partition, &ceiling),
            Refusal::NoNodeFits {
                partition,
                request,
                mismatch,
            } => no_node_fits(&partition, &request, &mismatch),
            Refusal::NoRoomBesideDriver(refusal) => beside_driver(&refusal),
            Refusal::Resize(refusal) => resize(&refusal),
        }
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Caveat::NeedsAutoscaler => {
                "no registered node can hold this pod; it will stay unschedulable until an \
                 autoscaler adds one"
            }
            Caveat::NoNodeYet => "no node is registered for this pod yet; it will wait for one",
        })
    }
}

fn unfit_queue(queue: &Queue) -> Reason {
    let path = &queue.path;
    match &queue.standing {
        Standing::Missing => Cause::UnknownQueue.because(format!(
            "there is no queue {path}. `kubectl get queues` lists them."
        )),
        Standing::AutoCreatable => {
            Cause::QueueNotReady.because(format!("queue {path} is being created."))
        }
        Standing::Orphaned { missing } => Cause::QueueNotReady.because(format!(
            "queue {path} waits for its ancestor {missing} to be created."
        )),
        Standing::Invalid { queue, error } => {
            Cause::QueueNotReady.because(format!("queue {queue} is invalid: {error}."))
        }
        Standing::Sound => {
            let example = match queue.children.first() {
                Some(child) => child.to_string(),
                None => format!("{path}.NAME"),
            };
            Cause::NotALeaf.because(format!(
                "queue {path} is a parent, and pods run only in leaves. Use one below it, such \
                 as {example}."
            ))
        }
    }
}

fn ask_mismatch(name: &str, mismatch: &AskMismatch) -> Reason {
    let problem = match mismatch {
        AskMismatch::User => {
            let message = format!("ContainerAsk {name} belongs to another user.");
            return Cause::AccessDenied.because(message);
        }
        AskMismatch::Queue { ask, pod } => format!("is in queue {ask}, not {pod}"),
        AskMismatch::Size { slot, pod } => {
            format!("has slots of {slot}, and this pod asks for {pod}")
        }
    };
    Cause::AskMismatch.because(format!(
        "ContainerAsk {name} {problem}. Match the ask, or drop the label yarnq.io/ask."
    ))
}

fn unknown_resource(resource: &Resource, asked: u64, lookalike: Option<&Resource>) -> Reason {
    let asked = resource.spell(asked);
    let advice = match lookalike {
        Some(other) => format!(
            "Nodes offer {other}: ask for that, or declare {resource} an alias of it in a \
             ResourceType."
        ),
        None => format!("Check its spelling. {AUTOSCALING_HINT}"),
    };
    Cause::UnknownResource.because(format!(
        "this pod asks for {asked} {resource}, but the registered nodes offer 0. {advice}"
    ))
}

fn too_large(refusal: &TooLarge) -> Reason {
    let TooLarge {
        queue, resource, ..
    } = refusal;
    let asked = resource.spell(refusal.asked);
    let most = resource.spell(refusal.most);
    let less = if resource.is_bytes() { "less" } else { "fewer" };
    let (source, ending) = match &refusal.limit {
        SizeLimit::Queue(set_by) => (
            format!("spec.maxAllocation of {set_by}"),
            ", or use another queue.".into(),
        ),
        SizeLimit::ResourceType(name) => (
            format!("spec.maximumAllocation of ResourceType {name}"),
            ".".into(),
        ),
        SizeLimit::LargestNode { partition } => (
            format!("the most on any registered node{}", in_partition(partition)),
            format!(". {AUTOSCALING_HINT}"),
        ),
    };
    Cause::ExceedsMaxAllocation.because(format!(
        "this pod asks for {asked} {resource}, but queue {queue} allows {most} per pod \
         ({source}). Ask for {most} or {less}{ending}"
    ))
}

fn above_ceiling(pods: usize, asked: u64, partition: &str, ceiling: &HardCeiling) -> Reason {
    let HardCeiling {
        queue, resource, ..
    } = ceiling;
    let who_asks = match pods {
        1 => "this pod asks".into(),
        _ => format!("these {pods} pods, which must start together, ask"),
    };
    let asked = resource.spell(asked);
    let most = resource.spell(ceiling.most);
    let within = in_partition(partition);
    let source = source_of(ceiling);
    Cause::ExceedsQueueCeiling.because(format!(
        "{who_asks} for {asked} {resource}, but queue {queue} can never hold more than \
         {most}{within} ({source}). Ask for less, or use another queue."
    ))
}

fn no_node_fits(partition: &str, request: &Amounts, mismatch: &NodeMismatch) -> Reason {
    let within = in_partition(partition);
    let problem = match mismatch {
        NodeMismatch::Constraint => format!(
            "no registered node{within} matches this pod's node selector, affinity and tolerations"
        ),
        NodeMismatch::Gang => format!(
            "the registered nodes{within} cannot hold all of this gang at once, even when empty \
             (one member asks for {request})"
        ),
        NodeMismatch::Size(largest) => format!(
            "this pod asks for {request}, but no one node{within} that it accepts has all of \
             that (each on its own, the most is {largest})"
        ),
    };
    Cause::NoNodeFits.because(format!(
        "{problem}. Change what it asks for. {AUTOSCALING_HINT}"
    ))
}

fn beside_driver(refusal: &BesideDriver) -> Reason {
    let BesideDriver {
        asked,
        driver,
        driver_holds,
        ..
    } = refusal;
    let who = if refusal.is_gang {
        "this pod's gang"
    } else {
        "this pod"
    };
    let problem = match &refusal.obstruction {
        Obstruction::Ceiling(ceiling) => format!(
            "queue {} can never hold more than {} {} ({})",
            ceiling.queue,
            ceiling.resource.spell(ceiling.most),
            ceiling.resource,
            source_of(ceiling)
        ),
        Obstruction::OwnNode => "the only node large enough is the driver's".into(),
        Obstruction::OtherDrivers => {
            "every node large enough has a driver that waits for such a node".into()
        }
    };
    Cause::NoRoomBesideDriver.because(format!(
        "{who} asks for {asked} and its driver {driver} holds {driver_holds}, but {problem}. \
         Make either smaller, or use another queue."
    ))
}

fn resize(refusal: &Resize) -> Reason {
    let Resize {
        queue, resource, ..
    } = refusal;
    let (cause, setting) = if refusal.of_user {
        (Cause::UserLimit, "users.limitFactor")
    } else {
        (Cause::ExceedsQueueCeiling, "maxCapacity")
    };
    let more = resource.spell(refusal.more);
    let used = resource.spell(refusal.used);
    let limit = resource.spell(refusal.limit);
    cause.because(format!(
        "this resize needs {more} more {resource}, but {used} of the {limit} allowed in queue \
         {queue} (spec.{setting}) is in use. Try again when there is room."
    ))
}

fn source_of(ceiling: &HardCeiling) -> String {
    match &ceiling.set_by {
        Some(queue) => format!("spec.maxCapacity of {queue}"),
        None => "all registered nodes together".into(),
    }
}

fn list(partitions: &[Name]) -> String {
    let names = partitions
        .iter()
        .map(|name| if name.is_empty() { "(default)" } else { name });
    Vec::from_iter(names).join(", ")
}
