//! Where the imported capacities do not give what the CapacityScheduler gave.

use super::{Error, NoteKind, Notes, capacity::PREFIX, draft::Draft, properties::Properties};
use crate::{
    api::{Quantities, queue::Capacities},
    resources::Quantity,
};

pub(super) fn compare(
    properties: &Properties,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<(), Error> {
    let legacy = properties.flag(&format!("{PREFIX}legacy-queue-mode.enabled"))? != Some(false);
    for (index, queue) in draft.queues.iter().enumerate() {
        let own = &queue.spec.settings.capacities;
        let children = || {
            queue
                .children
                .iter()
                .map(|child| &draft.queues[*child].spec.settings.capacities)
        };
        let mut warn = |text: String| notes.add(NoteKind::Warning, &queue.yarn_path, text);
        let percentages: Vec<f64> = children()
            .filter_map(|child| {
                child
                    .capacity
                    .get("default")?
                    .0
                    .strip_suffix('%')?
                    .parse()
                    .ok()
            })
            .collect();
        let sum: f64 = percentages.iter().sum();
        if sum > 100.05
            || (legacy && percentages.len() == queue.children.len() && sum > 0.0 && sum < 99.95)
        {
            warn(format!(
                "its children's capacities sum to {sum:.2}%, which YARN would not divide as written; here a surplus is scaled down, and a shortfall is anyone's to borrow"
            ));
        }
        let weighted = |child: &Capacities| {
            child
                .capacity
                .get("default")
                .is_some_and(|share| share.0.ends_with('w'))
        };
        if children().any(|child| weighted(child) && !child.max_capacity.is_empty()) {
            warn("where a child's ceiling cuts its weight's share, the rest is guaranteed to its siblings here, and in YARN to none".into());
        }
        let below = queue
            .children
            .iter()
            .flat_map(|child| &draft.queues[*child].spec.settings.partitions);
        for (label, _) in below
            .filter(|(_, share)| index > 0 && share.capacity.values().any(|part| part.0 != "0%"))
        {
            if !queue.spec.settings.partitions.contains_key(label) {
                warn(format!(
                    "it states no capacity in partition {label}, so YARN guaranteed its children none of it; here it has a weight of 1"
                ));
            }
        }
        for resource in own.capacity.keys() {
            let Some(guarantee) = quantity(&own.capacity, resource) else {
                continue;
            };
            if quantity(&own.max_capacity, resource).is_some_and(|ceiling| ceiling < guarantee) {
                warn(format!(
                    "its guarantee of {resource} is above its ceiling, which YARN refuses; here it is cut to the ceiling"
                ));
            }
            if children()
                .filter_map(|child| quantity(&child.capacity, resource))
                .sum::<u128>()
                > guarantee
            {
                warn(format!(
                    "its children are guaranteed more {resource} than it is, so they are scaled down"
                ));
            }
        }
        if index > 0
            && quantity(&own.capacity, "memory") == Some(0)
            && own.capacity.values().any(|share| share.0 != "0")
        {
            warn(
                "it is guaranteed no memory, for which YARN gave it none of anything; here its other guarantees stand"
                    .into(),
            );
        }
        for label in queue.spec.settings.partitions.keys() {
            let barred = queue
                .children
                .iter()
                .map(|child| &draft.queues[*child])
                .filter(|child| {
                    child.children.is_empty() && !child.spec.settings.partitions.contains_key(label)
                });
            barred.for_each(|child| {
                warn(format!(
                    "{} may not use partition {label}, so it is given a ceiling of 0% there",
                    child.yarn_path
                ));
            });
        }
    }
    close_inherited_partitions(draft);
    Ok(())
}

/// Here a queue may use every partition that an ancestor lists, with a weight of 1 unless it says
/// otherwise.
fn close_inherited_partitions(draft: &mut Draft) {
    let nothing = || Quantities::from([("default".to_owned(), (&"0%").into())]);
    for index in 0..draft.queues.len() {
        let Some(parent) = draft.queues[index].parent else {
            continue;
        };
        let labels: Vec<_> = draft.queues[parent]
            .spec
            .settings
            .partitions
            .keys()
            .cloned()
            .collect();
        let queue = &mut draft.queues[index];
        for label in labels {
            let max_capacity = if queue.children.is_empty() && queue.spec.auto_create.is_none() {
                nothing()
            } else {
                Quantities::new()
            };
            queue
                .spec
                .settings
                .partitions
                .entry(label)
                .or_insert(Capacities {
                    capacity: nothing(),
                    max_capacity,
                });
        }
    }
}

fn quantity(amounts: &Quantities, resource: &str) -> Option<u128> {
    amounts
        .get(resource)?
        .0
        .parse()
        .ok()
        .map(|Quantity(thousandths)| thousandths)
}
