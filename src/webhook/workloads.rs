//! Objects that make pods from a template. The submitter is recorded on the object and not in its
//! template, which would start a rollout. The template is judged at once, since a refusal of its
//! pods would show only in Events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Deserialize;

use super::{
    Webhooks,
    review::{Admitted, Refusal, Request},
};
use crate::{
    api::{Pod, keys, markers},
    cluster::{Model, model::Creator},
    nodes::Toleration,
    scheduler::{self, Cause},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    kind: String,
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    template: Pod,
    job_template: Option<Box<Workload>>,
}

impl Workload {
    /// A pod such as its controller would make.
    fn pod(&self) -> Pod {
        let mut pod = self.template().clone();
        let name = self.metadata.name.clone().unwrap_or_default();
        let owner = OwnerReference {
            kind: self.kind.clone(),
            name,
            controller: Some(true),
            ..OwnerReference::default()
        };
        pod.metadata.owner_references = Some(vec![owner]);
        pod
    }

    fn template(&self) -> &Pod {
        &self
            .spec
            .job_template
            .as_deref()
            .unwrap_or(self)
            .spec
            .template
    }
}

impl Webhooks {
    pub(super) async fn mutate_workload(&self, request: &Request<'_>) -> Result<Admitted, Refusal> {
        let workload: Workload = request.object()?;
        let before: Option<Workload> = request.old_object()?;
        let queue =
            |workload: &'_ Workload| workload.template().label(keys::QUEUE).map(str::to_owned);
        let submitter = match (before, markers::controller(&workload.metadata)) {
            // Whoever sends it to another queue is its submitter from then on; other edits change
            // nothing.
            (Some(before), _) if queue(&before) == queue(&workload) => {
                markers::recorded_identity(&before.metadata)
            }
            (None, Some(owner)) if request.is_from(&["cronjob-controller"]) => {
                self.lookup.submitter_of(&request.namespace, owner).await?
            }
            _ => Some(self.mirror.lock().person(
                &request.user(),
                [&workload.metadata, &workload.template().metadata],
            )),
        };
        let mut admitted = Admitted::default();
        let record = submitter.as_ref().map_or_default(markers::identity_record);
        admitted.annotate(
            &workload.metadata,
            |key| [keys::USER, keys::GROUPS].contains(&key),
            &record,
        );
        Ok(admitted)
    }

    pub(super) async fn validate_workload(
        &self,
        request: &Request<'_>,
    ) -> Result<Admitted, Refusal> {
        let workload: Workload = request.object()?;
        let before: Option<Workload> = request.old_object()?;
        let pod = workload.pod();
        let namespace = request.namespace.as_str();
        self.lookup
            .ensure_namespace(&self.mirror, namespace)
            .await?;
        let reason = match self
            .judge_template(request, &workload, &pod, before.is_some())
            .await
        {
            Err(Refusal::Never(reason)) => reason,
            other => return other,
        };
        // A RuntimeClass or an admission plugin may give its pods tolerations that the template
        // does not show.
        let mut tolerant = pod.clone();
        tolerant.spec.tolerations.push(Toleration::ANY);
        if self
            .judge_template(request, &workload, &tolerant, before.is_some())
            .await
            .is_ok()
        {
            return Ok(Admitted::warning(format!(
                "unless its pods gain tolerations, yarnq will refuse them: {reason}"
            )));
        }
        let size = |pod: &Pod| {
            pod.request()
                .times(pod.gang().ok().flatten().map_or(1, |(_, size)| size))
        };
        // GitOps may apply a queue after its workloads, and a CronJob's Jobs come when much may
        // have changed.
        let may_pass = match reason.cause {
            Cause::UnknownQueue | Cause::UnknownPartition | Cause::Killed => true,
            Cause::QueueStopped | Cause::TooManyApps if workload.spec.job_template.is_some() => {
                true
            }
            _ => before.is_some_and(|before| size(&pod).fits_in(&size(before.template()))),
        };
        if may_pass {
            Ok(Admitted::warning(format!(
                "{}{reason}",
                super::WOULD_REFUSE
            )))
        } else {
            Err(reason.into())
        }
    }

    async fn judge_template(
        &self,
        request: &Request<'_>,
        workload: &Workload,
        pod: &Pod,
        continues: bool,
    ) -> Result<Admitted, Refusal> {
        let namespace = request.namespace.as_str();
        let devices = self.lookup.devices(&self.mirror, namespace, pod).await;
        let model = self.mirror.lock();
        if model.is_exempt(namespace, pod) {
            return Ok(Admitted::default());
        }
        let who = markers::recorded_identity(&workload.metadata)
            .unwrap_or_else(|| markers::service_account_identity(namespace, pod.service_account()));
        let tenancy = model
            .stamp(
                namespace,
                pod,
                &Creator {
                    who,
                    from_pod: None,
                    by_controller: true,
                },
            )?
            .tenancy(pod);
        let demand = model.demand_of(pod, &devices?)?;
        let pods = scheduler::Request {
            claims: Some(&model.claims_of(pod)),
            continues,
            ..Model::request(namespace, pod, &tenancy, &demand, true)
        };
        Ok(self.admit(&model, request, &pods)?)
    }
}
