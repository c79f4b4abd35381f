//! Checking manifests by the operator's own logic: reading them, and what they would do to a
//! cluster.

use std::collections::{BTreeMap, BTreeSet};

use kube::{ResourceExt, core::DeserializeGuard};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::QueueRow;
use crate::{
    Name,
    api::{ContainerAsk, FieldError, Node, Queue, ResourceType, schema},
    cluster::{Model, model::Tracked},
    nodes::NodeSpec,
    resources::Amounts,
    scheduler::{Pod, PodUid, Reason, Request, Scheduler},
};

#[derive(Default)]
pub struct Manifests {
    pub queues: Vec<Queue>,
    pub resource_types: Vec<ResourceType>,
    pub asks: Vec<ContainerAsk>,
    pub nodes: Vec<Node>,
    /// Nodes that have no object, since `--nodes` describes them.
    pub described_nodes: Vec<NodeSpec>,
    /// Each names its object and its field.
    pub errors: Vec<String>,
    /// Objects of other kinds, which are passed over.
    pub others: usize,
}

enum Unconverted {
    Shape(String),
    Value(FieldError),
}

impl Manifests {
    pub fn read(objects: Vec<Value>) -> Result<Self, serde_json::Error> {
        let crds = schema::crds()?;
        let mut manifests = Manifests::default();
        let mut seen = BTreeSet::new();
        for object in objects {
            let text = |pointer: &str| {
                object
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
                    .to_owned()
            };
            let version = text("/apiVersion");
            let kind = text("/kind");
            let name = text("/metadata/name");
            let crd = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == kind);
            let outcome = match crd {
                _ if kind.is_empty() => Err("has no kind".into()),
                _ if kind == "Node" => parse(object).map(|node| manifests.nodes.push(node)),
                // Other projects have a kind Queue too.
                _ if !version.starts_with("yarnq") && (crd.is_none() || version.contains('/')) => {
                    let _: () = manifests.others += 1;
                    Ok(())
                }
                None => {
                    Err("is not one of yarnq's kinds: Queue, ResourceType, ContainerAsk".into())
                }
                Some(_) if version != "yarnq.io/v1alpha1" => {
                    Err("apiVersion must be yarnq.io/v1alpha1".into())
                }
                Some(_) if name.is_empty() && text("/metadata/generateName").is_empty() => {
                    Err("metadata.name is missing".into())
                }
                Some(_)
                    if !name.is_empty()
                        && !seen.insert((
                            kind.clone(),
                            text("/metadata/namespace"),
                            name.clone(),
                        )) =>
                {
                    Err("is declared twice".into())
                }
                Some(crd) => manifests.add(
                    &kind,
                    object,
                    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
                ),
            };
            manifests.errors.extend(outcome.err().map(|error| {
                format!(
                    "{} {name}: {error}",
                    if kind.is_empty() { "document" } else { &kind }
                )
            }));
        }
        Ok(manifests)
    }

    fn add(&mut self, kind: &str, mut object: Value, spec: &Value) -> Result<(), String> {
        let mut fields = object
            .as_object()
            .into_iter()
            .flat_map(serde_json::Map::keys);
        if let Some(stray) = fields.find(|field| {
            !["apiVersion", "kind", "metadata", "spec", "status"].contains(&field.as_str())
        }) {
            return Err(format!(
                "{stray} is not a field here; settings go under spec"
            ));
        }
        drop_nulls(&mut object);
        object.as_object_mut().map(|fields| {
            (
                fields.remove("status"),
                fields
                    .entry("spec")
                    .or_insert_with(|| serde_json::json!({}))
                    .is_null(),
            )
        });
        let name = serde_json::json!({"pattern": r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$", "maxLength": 253});
        let named = schema::check_fields(&object["metadata"]["name"], &name, "metadata.name");
        let by_schema = named.and_then(|()| schema::check_fields(&object["spec"], spec, "spec"));
        let converted = self.convert(kind, object);
        // Conversion says best what is wrong with a value, and the schema with a field.
        match (converted, by_schema) {
            (Err(Unconverted::Value(error)), _) | (_, Err(error)) => Err(error.to_string()),
            (Err(Unconverted::Shape(error)), _) => Err(error),
            (Ok(()), Ok(())) => Ok(()),
        }
    }

    fn convert(&mut self, kind: &str, object: Value) -> Result<(), Unconverted> {
        match kind {
            "Queue" => {
                let queue: Queue = parse(object).map_err(Unconverted::Shape)?;
                queue
                    .spec
                    .to_core(&queue.name_any())
                    .map_err(Unconverted::Value)?;
                self.queues.push(queue);
            }
            "ResourceType" => {
                let declared: ResourceType = parse(object).map_err(Unconverted::Shape)?;
                declared.spec.to_core().map_err(Unconverted::Value)?;
                self.resource_types.push(declared);
            }
            _ => {
                let ask: ContainerAsk = parse(object).map_err(Unconverted::Shape)?;
                ask.to_core(
                    Name::default(),
                    std::sync::Arc::default(),
                    &crate::resources::ResourceTypes::default(),
                )
                .map_err(Unconverted::Value)?;
                self.asks.push(ask);
            }
        }
        Ok(())
    }

    /// Lays the manifests over what the model has, as `kubectl apply` would.
    pub fn apply(&self, model: &mut Model) {
        self.resource_types
            .iter()
            .for_each(|declared| DeserializeGuard(Ok(declared.clone())).put(model));
        self.queues
            .iter()
            .for_each(|queue| DeserializeGuard(Ok(queue.clone())).put(model));
        self.nodes.iter().for_each(|node| node.clone().put(model));
        for node in &self.described_nodes {
            model.core.update_node(node.clone());
        }
        model.settle();
    }

    /// The asks among them that would be refused, whoever submitted them.
    pub fn refused_asks(&self, model: &Model) -> Vec<String> {
        let refusal = |ask: &ContainerAsk| {
            let who = std::sync::Arc::default();
            let namespace = ask.namespace().unwrap_or_default();
            let queue = model.core.tree().place(&model.submission(
                &namespace,
                &who,
                ask.spec.queue.as_deref(),
            ))?;
            let spec = ask.to_core(queue.path.clone(), who, model.core.types())?;
            model.core.takes_applications(&queue, None)?;
            model.core.admit(&Request {
                continues: true,
                ..Request::of_ask(&spec)
            })
        };
        self.asks
            .iter()
            .filter_map(|ask| {
                refusal(ask)
                    .err()
                    .map(|reason: Reason| format!("ContainerAsk {}: {reason}", ask.name_any()))
            })
            .collect()
    }
}

fn parse<T: DeserializeOwned>(object: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(object).map_err(|error| error.to_string())
}

/// The API server takes a field with nothing after it as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Each pod that would be refused if it were submitted now, with the reason.
pub fn inadmissible(core: &Scheduler) -> BTreeMap<PodUid, Reason> {
    let refusal = |pod: &Pod| Some((pod.info.uid, core.readmit(pod).err()?));
    core.pods().filter_map(|(_, pod)| refusal(pod)).collect()
}

/// One line for each figure that differs.
pub fn changes(before: &[QueueRow], after: &[QueueRow]) -> Vec<String> {
    let before: BTreeMap<_, _> = before.iter().map(|row| (&row.path, row)).collect();
    let mut lines = Vec::new();
    for row in after {
        let Some(old) = before.get(&row.path) else {
            lines.push(format!(
                "{}: new, guaranteed {}",
                row.path, row.total.guaranteed
            ));
            continue;
        };
        lines.extend(
            (old.state != row.state)
                .then(|| format!("{}: state {} -> {}", row.path, old.state, row.state)),
        );
        let old = &old.total;
        let new = &row.total;
        let pairs: [(_, &Amounts, _); 3] = [
            ("guarantee", &old.guaranteed, &new.guaranteed),
            ("ceiling", &old.ceiling, &new.ceiling),
            (
                "maximum allocation",
                &old.max_allocation,
                &new.max_allocation,
            ),
        ];
        for (what, old, new) in pairs {
            let both = old.max(new);
            let moved = both
                .asked()
                .map(|(resource, _)| resource)
                .filter(|resource| old.get(resource) != new.get(resource));
            let moved: Vec<_> = moved
                .map(|resource| {
                    format!(
                        "{resource} {} -> {}",
                        resource.abbreviate(old.get(resource)),
                        resource.abbreviate(new.get(resource))
                    )
                })
                .collect();
            lines.extend(
                (!moved.is_empty()).then(|| format!("{}: {what} {}", row.path, moved.join(", "))),
            );
        }
    }
    lines
}

/// Each queue's guarantee, ceiling and maximum allocation, a line for each resource.
pub fn shares_table(rows: &[QueueRow]) -> String {
    let mut lines = vec![
        [
            "QUEUE",
            "RESOURCE",
            "GUARANTEE",
            "CEILING",
            "MAX ALLOCATION",
        ]
        .map(String::from)
        .to_vec(),
    ];
    let resources = super::notable(rows.iter().map(|row| &row.total));
    for row in rows {
        let partitions = row
            .partitions
            .iter()
            .map(|(name, figures)| (format!("{} [{name}]", row.path), figures));
        for (name, figures) in [(row.path.to_string(), &row.total)]
            .into_iter()
            .chain(partitions)
        {
            lines.extend(resources.iter().map(|resource| {
                let amounts = [
                    &figures.guaranteed,
                    &figures.ceiling,
                    &figures.max_allocation,
                ]
                .map(|all| resource.abbreviate(all.get(resource)));
                [name.clone(), resource.to_string()]
                    .into_iter()
                    .chain(amounts)
                    .collect()
            }));
        }
    }
    super::table(lines)
}
