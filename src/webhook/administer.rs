//! An administrator's change to a pod's queue or priority, or a kill.

use std::sync::Arc;

use super::{
    Webhooks,
    review::{Admitted, Refusal, Request},
};
use crate::{
    api::{Pod, id_of, keys, markers},
    queues::path,
    resources::Amounts,
    scheduler::{self, Cause},
};

impl Webhooks {
    pub(super) async fn validate_administration(
        &self,
        request: &Request<'_>,
    ) -> Result<Admitted, Refusal> {
        let pod: Pod = request.object()?;
        let before: Option<Pod> = request.old_object()?;
        let before = before.unwrap_or_default();
        let caller = request.user();
        let namespace = request.namespace.as_str();
        let changed = |key| pod.annotation(key) != before.annotation(key);
        let stamped = markers::recorded_identity(&before.metadata)
            .zip(before.annotation(keys::ASSIGNED_QUEUE));
        let adopted = || {
            self.mirror
                .lock()
                .core
                .find_pod(id_of(&pod.metadata))?
                .info
                .tenancy()
                .cloned()
        };
        let Some(was) = stamped
            .map(|(who, queue)| before.tenancy(queue.into(), Arc::new(who), true))
            .or_else(adopted)
        else {
            return Err(Cause::AccessDenied
                .because("yarnq does not manage this pod.")
                .into());
        };
        let own_kill = caller.user == was.who.user
            && !changed(keys::ASSIGNED_QUEUE)
            && !changed(keys::ASSIGNED_PRIORITY);
        let listed = self
            .mirror
            .lock()
            .core
            .tree()
            .queue(&was.queue)
            .may_administer(&caller, namespace);
        if !own_kill && !listed && !self.lookup.may_edit_queue(&caller, &was.queue).await? {
            let message = format!(
                "user {:?} does not administer queue {} (spec.administer).",
                caller.user, was.queue
            );
            return Err(Cause::AccessDenied.because(message).into());
        }
        let target = pod
            .annotation(keys::ASSIGNED_QUEUE)
            .or((!changed(keys::ASSIGNED_QUEUE)).then_some(was.queue.as_str()));
        let target = target
            .filter(|target| path::is_valid(target))
            .ok_or(Cause::UnknownQueue.because("a queue's full path is needed."))?;
        let moves = target != was.queue;
        let overrules = moves && self.lookup.may_edit_queue(&caller, target).await?;

        let model = self.mirror.lock();
        let queue = model.core.tree().queue(target);
        let demand = model.demand_of(&pod, Amounts::NONE)?;
        let tenancy = pod.tenancy(target.into(), was.who.clone(), true);
        if moves {
            if !overrules
                && !queue.may_submit(&caller, namespace)
                && !queue.may_submit(&was.who, namespace)
            {
                let message = format!(
                    "neither {:?} nor the application's user may submit to queue {target} (spec.submit).",
                    caller.user
                );
                return Err(Cause::AccessDenied.because(message).into());
            }
            model.core.takes_applications(&queue, Some(&was.queue))?;
            if !pod.has_ended() {
                model
                    .core
                    .could_ever_run(&scheduler::Request::new(namespace, &tenancy, &demand))?;
            }
        }
        if moves || changed(keys::ASSIGNED_PRIORITY) {
            model.core.allows_priority(&queue, tenancy.priority)?;
        }
        Ok(Admitted::default())
    }
}
