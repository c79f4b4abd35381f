//! What holds under either scheduler, once its queues are drafted.

use super::{
    Error, Notes,
    draft::{Draft, ROOT},
    properties::{Properties, Property},
    values::{self, scalar},
};
use crate::api::queue::Settings;

pub(super) fn read(
    properties: &Properties,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<(), Error> {
    draft.settle_access(properties.flag("yarn.acl.enable")?, notes);
    free_driver_shares(draft);
    if draft
        .queues
        .iter()
        .all(|queue| queue.spec.auto_create.is_none())
    {
        draft
            .cluster
            .placement_rules
            .iter_mut()
            .for_each(|rule| rule.create = None);
    }
    let root = &mut draft.queues[ROOT].spec.settings;
    let highest = properties
        .get("yarn.cluster.max-application-priority")
        .map(Property::whole)
        .transpose()?;
    if let Some(highest) = highest.and_then(values::limit) {
        root.apps.get_or_insert_default().max_priority = Some(highest);
    }
    if let Some(list) = properties
        .get("yarn.admin.acl")
        .filter(|list| list.text() != "*")
    {
        let admins = values::access(&list.value).0;
        let own = root.administer.get_or_insert_default();
        own.users.extend(admins.users);
        own.groups.extend(admins.groups);
    }
    Ok(())
}

/// YARN limits drivers in leaves only, and here ancestors do too. So each leaf gets its share
/// written out, and parents get the highest.
fn free_driver_shares(draft: &mut Draft) {
    let share = |settings: &Settings| {
        settings
            .apps
            .as_ref()?
            .max_driver_percent
            .as_ref()?
            .0
            .parse::<f64>()
            .ok()
    };
    let set = |settings: &mut Settings, share| {
        settings.apps.get_or_insert_default().max_driver_percent = Some(scalar(share, ""));
    };
    let inherited = share(&draft.queues[ROOT].spec.settings).unwrap_or(50.0);
    let templates = draft
        .queues
        .iter()
        .filter_map(|queue| queue.spec.auto_create.as_ref()?.template.as_ref());
    let highest = draft
        .queues
        .iter()
        .map(|queue| &queue.spec.settings)
        .chain(templates)
        .filter_map(share)
        .fold(0.0, f64::max);
    if highest <= inherited {
        return;
    }
    for queue in &mut draft.queues {
        let is_leaf = queue.children.is_empty() && queue.spec.auto_create.is_none();
        let template = queue
            .spec
            .auto_create
            .as_mut()
            .map(|auto_create| auto_create.template.get_or_insert_default());
        let leaves = template
            .into_iter()
            .chain(is_leaf.then_some(&mut queue.spec.settings));
        leaves
            .filter(|leaf| share(leaf).is_none())
            .for_each(|leaf| set(leaf, inherited));
    }
    set(&mut draft.queues[ROOT].spec.settings, highest);
}
