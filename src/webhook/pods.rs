//! New pods and resizes. The gate and the stamp go on when mutating; size is judged when
//! validating, since only then is the pod final.

use std::sync::Arc;

use serde_json::json;

use super::{
    Notice, Webhooks,
    review::{Admitted, Refusal, Request, escape},
};
use crate::{
    api::{Pod, id_of, keys, markers},
    cluster::{Model, model::Creator, now},
    resources::ResourceTypes,
    scheduler::{self, Cause, Reason},
};

const WORKLOAD_CONTROLLERS: [&str; 4] = [
    "job-controller",
    "replicaset-controller",
    "statefulset-controller",
    "replication-controller",
];

/// Of the annotations under our prefix, users may write only these.
fn is_ours(key: &str) -> bool {
    key.starts_with(keys::PREFIX) && ![keys::GANG, keys::GANG_SIZE].contains(&key)
}

impl Webhooks {
    pub(super) async fn mutate_pod(
        &self,
        request: &Request<'_>,
        only_with_driver: bool,
    ) -> Result<Admitted, Refusal> {
        let pod: Pod = request.object()?;
        let namespace = request.namespace.as_str();
        let creator = self.creator_of(request, &pod).await?;
        if pod.label(keys::QUEUE).is_none() {
            self.lookup
                .ensure_namespace(&self.mirror, namespace)
                .await?;
        }
        let model = self.mirror.lock();
        let mut admitted = Admitted::default();
        if is_left_alone(&model, request, &pod)
            || (only_with_driver && model.driver_of(namespace, &pod, &creator).is_none())
        {
            admitted.annotate(&pod.metadata, is_ours, &[].into());
            let mut gates = pod.spec.scheduling_gates.iter();
            if let Some(index) = gates.position(|gate| gate.name == keys::GATE) {
                let path = format!("/spec/schedulingGates/{index}");
                admitted.patch.push(json!({"op": "remove", "path": path}));
            }
            return Ok(admitted);
        }
        if let Some(node) = &pod.spec.node_name {
            let message = format!(
                "spec.nodeName would start this pod without waiting in its queue. Use the \
                 nodeSelector kubernetes.io/hostname: {node} instead."
            );
            return Err(Cause::NodeNamePreset.because(message).into());
        }
        let mut stamp = model.stamp(namespace, &pod, &creator)?.annotations(now());
        if self.observe_only {
            stamp.insert(keys::OBSERVED, "true".into());
        }
        admitted.annotate(&pod.metadata, is_ours, &stamp);
        rename_aliases(&pod, model.core.types(), &mut admitted)?;
        if !pod.is_gated() && !self.observe_only {
            let gate = json!({"name": keys::GATE});
            admitted.patch.push(match pod.spec.scheduling_gates.len() {
                0 => json!({"op": "add", "path": "/spec/schedulingGates", "value": [gate]}),
                _ => json!({"op": "add", "path": "/spec/schedulingGates/-", "value": gate}),
            });
        }
        Ok(admitted)
    }

    /// `unvouched` says that the mutating webhook may not have run, so the stamp may be the
    /// submitter's own work.
    pub(super) async fn validate_pod(
        &self,
        request: &Request<'_>,
        unvouched: bool,
    ) -> Result<Admitted, Refusal> {
        let pod: Pod = request.object()?;
        let namespace = request.namespace.as_str();
        let (Some(queue), Some(who)) = (
            pod.annotation(keys::ASSIGNED_QUEUE),
            markers::recorded_identity(&pod.metadata),
        ) else {
            let unmarked = pod.annotation(keys::ASSIGNED_QUEUE).is_none() && !pod.is_gated();
            let passes = unmarked
                && (self.observe_only || is_left_alone(&self.mirror.lock(), request, &pod));
            return if passes {
                Ok(Admitted::default())
            } else {
                Err(not_stamped())
            };
        };
        let tenancy = pod.tenancy(queue.into(), Arc::new(who), true);
        if unvouched {
            let creator = self.creator_of(request, &pod).await?;
            let model = self.mirror.lock();
            model
                .driver_of(namespace, &pod, &creator)
                .ok_or_else(not_stamped)?;
            let due = model.stamp(namespace, &pod, &creator)?.tenancy(&pod);
            if (&due.queue, &due.who, &due.app, due.driver, due.priority)
                != (
                    &tenancy.queue,
                    &tenancy.who,
                    &tenancy.app,
                    tenancy.driver,
                    tenancy.priority,
                )
            {
                return Err(not_stamped());
            }
        }
        // While an upgrade changes the mode, one replica may mutate a pod and another, of the other
        // mode, validate it.
        let observed =
            pod.annotation(keys::OBSERVED).is_some() && (!unvouched || pod.has_worker_label());
        if !pod.is_gated() && !observed {
            return Err(not_stamped());
        }
        let devices = self.lookup.devices(&self.mirror, namespace, &pod).await?;
        let model = self.mirror.lock();
        let by_controller = request.is_from(&WORKLOAD_CONTROLLERS);
        let demand = model.demand_of(&pod, &devices)?;
        let workload = scheduler::Request {
            claims: Some(&model.claims_of(&pod)),
            continues: by_controller && model.continues_job(&pod, &tenancy),
            ..Model::request(namespace, &pod, &tenancy, &demand, by_controller)
        };
        let outcome = self.admit(&model, request, &workload);
        if let Err(reason) = &outcome
            && !request.dry_run
            && !self.observe_only
        {
            self.tell_driver(&model, &workload, reason);
        }
        Ok(outcome?)
    }

    fn tell_driver(&self, model: &Model, worker: &scheduler::Request, refusal: &Reason) {
        let app = model.core.app_of(worker.namespace, worker.tenancy);
        if let Some(driver) = app.and_then(|app| model.core.driver_of(app)) {
            let message = format!("one of its workers was refused: {}", refusal.message);
            drop(self.refused_workers.try_send(Notice {
                pod: driver.reference(),
                reason: refusal.cause.because(message),
            }));
        }
    }

    pub(super) fn validate_resize(&self, request: &Request<'_>) -> Result<Admitted, Refusal> {
        let mut pod: Pod = request.object()?;
        let before: Option<Pod> = request.old_object()?;
        // The status describes the last resize, whose verdict does not apply to this one.
        pod.status.conditions.clear();
        let id = id_of(&pod.metadata);
        let wanted = pod.request();
        if before.is_some_and(|before| wanted.fits_in(&before.request())) {
            return Ok(Admitted::default());
        }
        let model = self.mirror.lock();
        let queue = pod.annotation(keys::ASSIGNED_QUEUE);
        let stamped = queue.map(|queue| pod.tenancy(queue.into(), Arc::default(), true));
        let known = model.core.find_pod(id).and_then(|pod| pod.info.tenancy());
        if let Some(tenancy) = known.or(stamped.as_ref()) {
            model.core.admit_resize(id, tenancy, pod.demand(wanted))?;
        }
        Ok(Admitted::default())
    }

    async fn creator_of(&self, request: &Request<'_>, pod: &Pod) -> Result<Creator, Refusal> {
        if !request.is_from(&WORKLOAD_CONTROLLERS) {
            return Ok(request.creator());
        }
        // A workload from before yarnq has no recorded submitter.
        let submitter = self
            .lookup
            .submitter_behind(&request.namespace, pod)
            .await?;
        let who = submitter.unwrap_or_else(|| {
            markers::service_account_identity(&request.namespace, pod.service_account())
        });
        Ok(Creator {
            who,
            from_pod: None,
            by_controller: true,
        })
    }
}

fn is_left_alone(model: &Model, request: &Request<'_>, pod: &Pod) -> bool {
    let from_its_node = request.is_from(&["daemon-set-controller"]) || request.is_from_kubelet();
    (from_its_node && pod.looks_like_daemon()) || model.is_exempt(&request.namespace, pod)
}

fn not_stamped() -> Refusal {
    let message = "only yarnq may write the gate yarnq.io/admission and the annotations that go with it, and this pod's are not its work. \
                   Remove them, and name a queue with the label yarnq.io/queue.";
    Cause::AccessDenied.because(message).into()
}

fn rename_aliases(pod: &Pod, types: &ResourceTypes, admitted: &mut Admitted) -> Result<(), Reason> {
    for (field, containers) in [
        ("containers", &pod.spec.containers),
        ("initContainers", &pod.spec.init_containers),
    ] {
        for (index, container) in containers.iter().enumerate() {
            for (part, list) in [
                ("requests", &container.resources.requests),
                ("limits", &container.resources.limits),
            ] {
                for (alias, resource) in list
                    .keys()
                    .map(|name| (name, types.canonical(name)))
                    .filter(|(alias, resource)| alias != resource)
                {
                    if list
                        .keys()
                        .any(|other| other != alias && types.canonical(other) == resource)
                    {
                        return Err(Cause::InvalidPod.because(format!(
                            "container {} asks for {resource} under two names. Keep one.",
                            container.name
                        )));
                    }
                    let path = |name: &str| {
                        format!("/spec/{field}/{index}/resources/{part}/{}", escape(name))
                    };
                    admitted
                        .patch
                        .push(json!({"op": "move", "from": path(alias.as_str()), "path": path(resource.as_str())}));
                    let warning = format!("{alias} is an alias, and was renamed to {resource}");
                    if !admitted.warnings.contains(&warning) {
                        admitted.warnings.push(warning);
                    }
                }
            }
        }
    }
    Ok(())
}
