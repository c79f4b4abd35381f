//! Kubernetes objects, turned into the core's events. The operator and every command build the same
//! model, and so give the same answers.

mod devices;
mod placing;
mod pods;
mod volumes;

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Resource, ResourceExt,
    core::{DeserializeGuard, PartialObjectMeta},
};
pub use placing::{Creator, Stamp};
pub use pods::note_hash;

use crate::{
    Map, Name, Set,
    api::{AskPhase, ContainerAsk, Queue, ResourceType, keys, markers, to_time},
    queues::{Identity, QueueSpec, Submission, path},
    scheduler::{PodUid, Scheduler},
};

#[derive(Default)]
pub struct Model {
    pub core: Scheduler,
    pub queues: BTreeMap<Name, Box<Queue>>,
    pub resource_types: BTreeMap<Name, ResourceType>,
    pub asks: BTreeMap<(Name, Name), ContainerAsk>,
    /// Each waiting pod, with the [`note_hash`] of the reason that it shows.
    pub notes: BTreeMap<PodUid, u64>,
    /// Set when pods that we hold no record of may have become managed.
    pub(super) wants_relist: bool,
    own_namespace: Name,
    namespaces: Map<Name, NamespaceSettings>,
    /// Managed pods that never passed the webhook. Their queue is worked out from today's settings.
    adopted: Set<PodUid>,
    placement_changed: bool,
    exempt: Vec<Name>,
    identities: Set<Arc<Identity>>,
    echo: Option<pods::Echo>,
    jobs: pods::Jobs,
    devices: devices::Devices,
    volumes: volumes::Volumes,
    autoscalers: Set<String>,
}

#[derive(Default, PartialEq)]
struct NamespaceSettings {
    managed: bool,
    default_queue: Option<Name>,
}

/// A kind of object that the model follows.
pub trait Tracked {
    type Key: Eq + Hash + Send;

    fn key(&self) -> Self::Key;
    fn put(self, model: &mut Model);
    /// Called before `put` for a change that comes from a watch, in order, and not from a list.
    fn watched(&self, _: &mut Model) {}
    fn delete(key: &Self::Key, model: &mut Model);
    /// Called after each whole list.
    fn listed(_: &mut Model) {}
}

impl Model {
    pub fn new(own_namespace: &str) -> Self {
        Model {
            own_namespace: own_namespace.into(),
            ..Model::default()
        }
    }

    pub fn settle(&mut self) {
        self.core.settle();
        if std::mem::take(&mut self.placement_changed) {
            let exempt = &self.core.tree().cluster.exempt;
            self.wants_relist |= self.exempt != *exempt && self.core.pods().len() > 0;
            self.exempt.clone_from(exempt);
            self.replace_adopted();
            self.core.settle();
        }
    }

    pub fn knows_namespace(&self, name: &str) -> bool {
        self.namespaces.contains_key(name)
    }

    pub fn manages_namespace(&self, name: &str) -> bool {
        self.namespaces
            .get(name)
            .is_some_and(|namespace| namespace.managed)
    }

    /// The slots that the namespace's asks are for, leaving out those that are released.
    pub fn open_slots(&self, namespace: &str) -> usize {
        let asks = self
            .asks
            .range((namespace.into(), Name::default())..)
            .take_while(|((within, _), _)| within == namespace);
        let open = asks.filter(|(_, ask)| {
            ask.status
                .as_ref()
                .is_none_or(|status| status.phase != AskPhase::Released)
        });
        open.map(|(_, ask)| usize::try_from(ask.spec.count).unwrap_or(0))
            .sum()
    }

    pub fn submission<'a>(
        &'a self,
        namespace: &'a str,
        who: &'a Identity,
        named: Option<&'a str>,
    ) -> Submission<'a> {
        static NO_LABELS: crate::nodes::Labels = crate::nodes::Labels::new();
        let namespace_default = self
            .namespaces
            .get(namespace)
            .and_then(|settings| settings.default_queue.as_deref());
        Submission {
            named,
            who,
            namespace,
            namespace_default,
            service_account: "default",
            app: "",
            labels: &NO_LABELS,
        }
    }

    /// Many pods share each identity, whose groups may be many.
    fn share(&mut self, who: Identity) -> Arc<Identity> {
        if let Some(shared) = self.identities.get(&who) {
            return shared.clone();
        }
        if self.identities.len() == self.identities.capacity() {
            self.identities
                .retain(|shared| Arc::strong_count(shared) > 1);
        }
        let shared = Arc::new(who);
        self.identities.insert(shared.clone());
        shared
    }

    /// Something that exists already cannot be refused, so it is charged to the nearest thing to
    /// what it names.
    fn adopt(&self, submission: &Submission) -> Name {
        match (self.core.tree().place(submission), submission.named) {
            (Ok(queue), _) => queue.path.clone(),
            (Err(_), Some(named)) => [named.to_owned(), format!("root.{named}")]
                .into_iter()
                .find(|path| path::is_valid(path))
                .unwrap_or_else(|| format!("root.{}", path::segment(named)))
                .into(),
            (Err(_), None) => path::ROOT.into(),
        }
    }
}

fn name_of(object: &impl Resource) -> Name {
    object.meta().name.as_deref().unwrap_or_default().into()
}

fn full_name_of(object: &impl Resource) -> (Name, Name) {
    let namespace = object.meta().namespace.as_deref().unwrap_or_default();
    (namespace.into(), name_of(object))
}

impl Tracked for DeserializeGuard<Queue> {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let name = self.key();
        let (mut queue, error) = match self.0 {
            Ok(queue) => (queue, None),
            Err(invalid) => (
                Queue {
                    metadata: invalid.metadata,
                    ..Queue::new(&name, crate::api::QueueSpec::default())
                },
                Some(invalid.error),
            ),
        };
        queue.metadata.managed_fields = None;
        let spec = error.map_or_else(
            || queue.spec.to_core(&name).map_err(|error| error.to_string()),
            Err,
        );
        let created = queue
            .metadata
            .creation_timestamp
            .as_ref()
            .map_or_default(|time| to_time(time.0));
        let spec = spec.map(|spec| QueueSpec { created, ..spec });
        let before = model.queues.get(&name);
        model.placement_changed |= before.is_none_or(|before| before.spec != queue.spec);
        if before.is_none_or(|before| {
            before.status != queue.status || before.metadata.generation != queue.metadata.generation
        }) {
            model.core.touch_queue(&name);
        }
        if path::is_valid(&name) {
            model.core.set_queue(&name, Some(spec));
        }
        model.queues.insert(name, Box::new(queue));
    }

    fn delete(name: &Name, model: &mut Model) {
        model.queues.remove(name);
        model.core.set_queue(name, None);
        model.placement_changed = true;
    }
}

impl Tracked for DeserializeGuard<ResourceType> {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let name = self.key();
        let Ok(declared) = self.0 else {
            return Self::delete(&name, model);
        };
        model
            .core
            .set_resource_type(&name, declared.spec.to_core().ok());
        let devices = declared.spec.devices.clone();
        let before = model.resource_types.insert(name, declared);
        if before.and_then(|before| before.spec.devices) != devices {
            model.recount_devices();
        }
    }

    fn delete(name: &Name, model: &mut Model) {
        model.core.set_resource_type(name, None);
        model.resource_types.remove(name);
        model.recount_devices();
    }
}

impl Tracked for DeserializeGuard<ContainerAsk> {
    type Key = (Name, Name);

    fn key(&self) -> Self::Key {
        full_name_of(self)
    }

    fn put(self, model: &mut Model) {
        let key = self.key();
        let Some(mut ask) = self
            .0
            .ok()
            .filter(|ask| ask.metadata.deletion_timestamp.is_none())
        else {
            return Self::delete(&key, model);
        };
        ask.metadata.managed_fields = None;
        let who = markers::recorded_identity(&ask.metadata)
            .unwrap_or_else(|| markers::service_account_identity(&key.0, "default"));
        let assigned = ask
            .annotations()
            .get(keys::ASSIGNED_QUEUE)
            .filter(|queue| path::is_valid(queue))
            .map(Name::from);
        let queue = assigned.unwrap_or_else(|| {
            model.adopt(&model.submission(&key.0, &who, ask.spec.queue.as_deref()))
        });
        let who = model.share(who);
        if let Ok(spec) = ask.to_core(queue, who, model.core.types()) {
            model.core.update_ask(spec);
        }
        model.asks.insert(key, ask);
    }

    fn delete(key: &Self::Key, model: &mut Model) {
        model.asks.remove(key);
        model.core.remove_ask(&key.0, &key.1);
    }
}

impl Tracked for PartialObjectMeta<Namespace> {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let name = self.key();
        let managed = markers::label(&self.metadata, keys::MANAGED) == Some("true");
        let labels = markers::to_labels(self.labels());
        model.core.set_namespace(&name, Some(labels));
        let settings = NamespaceSettings {
            managed,
            default_queue: markers::annotation(&self.metadata, keys::DEFAULT_QUEUE).map(Name::from),
        };
        let before = model.namespaces.remove(&name).unwrap_or_default();
        model.placement_changed |= before.default_queue != settings.default_queue;
        model.wants_relist |= before.managed != managed
            && model.core.pods().any(|(_, pod)| pod.info.namespace == name);
        model.namespaces.insert(name, settings);
    }

    fn delete(name: &Name, model: &mut Model) {
        model.namespaces.remove(name);
        model.core.set_namespace(name, None);
    }
}

/// An object whose mere existence shows that an autoscaler is at work.
pub trait AutoscalerSign: Resource<DynamicType = ()> {}
impl AutoscalerSign for ConfigMap {}
impl AutoscalerSign for CustomResourceDefinition {}

impl<K: AutoscalerSign> Tracked for PartialObjectMeta<K> {
    type Key = String;

    fn key(&self) -> String {
        self.name_any()
    }

    fn put(self, model: &mut Model) {
        model.autoscalers.insert(self.key());
        model.core.set_autoscaled(true);
    }

    fn delete(name: &String, model: &mut Model) {
        model.autoscalers.remove(name);
        model.core.set_autoscaled(!model.autoscalers.is_empty());
    }
}
