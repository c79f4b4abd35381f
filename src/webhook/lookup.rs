//! What a webhook must ask the API server, because no watch has it or the watch may be behind.

use std::{sync::Mutex, time::Duration};

use k8s_openapi::{
    api::{
        authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
        core::v1::Namespace,
        resource::v1::{ResourceClaim, ResourceClaimTemplate},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};

use super::review::Refusal;
use crate::{
    Map, Name,
    api::{Pod, devices::DeviceRequests, keys, markers},
    cluster::{Mirror, model::Tracked, within},
    queues::Identity,
    resources::Amounts,
};

const REMEMBERED_OWNERS: usize = 4096;
/// Well inside the time that the API server gives a webhook.
const TIMEOUT: Duration = Duration::from_secs(5);

type OwnerAndQueue = (String, Option<Name>);

pub(super) struct Lookup {
    client: Client,
    /// By owner UID and queue label: a workload's submitter changes only with its queue.
    submitters: Mutex<Map<OwnerAndQueue, Option<Identity>>>,
}

impl Lookup {
    pub fn new(client: Client) -> Self {
        Lookup {
            client,
            submitters: Mutex::default(),
        }
    }

    /// The submitter recorded on the workload that owns `pod`.
    pub async fn submitter_behind(
        &self,
        namespace: &str,
        pod: &Pod,
    ) -> Result<Option<Identity>, kube::Error> {
        let Some(owner) = pod.controller() else {
            return Ok(None);
        };
        let key = (owner.uid.clone(), pod.label(keys::QUEUE).map(Name::from));
        if let Some(known) = self
            .submitters
            .lock()
            .ok()
            .and_then(|known| known.get(&key).cloned())
        {
            return Ok(known);
        }
        let who = self.submitter_of(namespace, owner).await?;
        if let Ok(mut known) = self.submitters.lock() {
            if known.len() >= REMEMBERED_OWNERS {
                known.clear();
            }
            known.insert(key, who.clone());
        }
        Ok(who)
    }

    pub async fn submitter_of(
        &self,
        namespace: &str,
        owner: &OwnerReference,
    ) -> Result<Option<Identity>, kube::Error> {
        let group = match owner.kind.as_str() {
            "Job" | "CronJob" => "batch",
            "ReplicaSet" | "StatefulSet" => "apps",
            "ReplicationController" => "",
            _ => return Ok(None),
        };
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &owner.kind));
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &kind);
        let found = within(TIMEOUT, api.get_metadata_opt(&owner.name))
            .await?
            .filter(|found| found.metadata.uid.as_ref() == Some(&owner.uid));
        Ok(found.and_then(|found| markers::recorded_identity(&found.metadata)))
    }

    /// A namespace that was created a moment ago may carry a default queue.
    pub async fn ensure_namespace(&self, mirror: &Mirror, name: &str) -> Result<(), kube::Error> {
        if !mirror.lock().knows_namespace(name)
            && let Some(namespace) = within(
                TIMEOUT,
                Api::<Namespace>::all(self.client.clone()).get_metadata_opt(name),
            )
            .await?
        {
            let mut model = mirror.lock();
            if !model.knows_namespace(name) {
                namespace.put(&mut model);
            }
        }
        Ok(())
    }

    /// The devices that a pod's claims and templates ask for. One that does not exist yet counts
    /// for nothing here; the pod then waits for it.
    pub async fn devices(
        &self,
        mirror: &Mirror,
        namespace: &str,
        pod: &Pod,
    ) -> Result<Amounts, Refusal> {
        let mut total = Amounts::default();
        for claim in &pod.spec.resource_claims {
            let claims = Api::<ResourceClaim>::namespaced(self.client.clone(), namespace);
            let templates =
                Api::<ResourceClaimTemplate>::namespaced(self.client.clone(), namespace);
            let spec = match (
                &claim.resource_claim_name,
                &claim.resource_claim_template_name,
            ) {
                (Some(name), _) => within(TIMEOUT, claims.get_opt(name))
                    .await?
                    .map(|claim| claim.spec),
                (_, Some(name)) => within(TIMEOUT, templates.get_opt(name))
                    .await?
                    .map(|template| template.spec.spec),
                (None, None) => None,
            };
            total += &mirror.lock().count_devices(
                &claim.name,
                &spec.as_ref().map_or_default(DeviceRequests::from),
            )?;
        }
        Ok(total)
    }

    /// Whoever may edit a queue could make themselves its administrator, so they are one.
    pub async fn may_edit_queue(&self, who: &Identity, queue: &str) -> Result<bool, kube::Error> {
        let attributes = ResourceAttributes {
            group: Some("yarnq.io".into()),
            resource: Some("queues".into()),
            name: Some(queue.into()),
            verb: Some("update".into()),
            ..ResourceAttributes::default()
        };
        let user = Some(who.user.to_string());
        let groups = Some(who.groups.iter().map(Name::to_string).collect());
        let spec = SubjectAccessReviewSpec {
            user,
            groups,
            resource_attributes: Some(attributes),
            ..SubjectAccessReviewSpec::default()
        };
        let question = SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        };
        let answer = within(
            TIMEOUT,
            Api::all(self.client.clone()).create(&PostParams::default(), &question),
        )
        .await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
