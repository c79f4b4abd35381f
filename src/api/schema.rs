//! The CRDs: the schemas of hand-typed values, the generated definitions, and a check of a manifest
//! against them.

use std::cell::RefCell;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use regex::Regex;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::{ContainerAsk, FieldError, Queue, ResourceType};
use crate::queues::path;

/// The most resources in one pod, ask or setting.
pub const MAX_RESOURCES: usize = 64;
/// The most pods in a gang, and slots in an ask.
pub const MAX_GANG: usize = 5000;

const QUANTITY: &str =
    r"([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?";
const PERCENT: &str = r"(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%";
const WEIGHT: &str = r"[0-9]{1,6}(\.[0-9]+)?w";
pub(super) const DURATION: &str = "^([0-9]{1,9}(ms|[dhms]))+$";

/// With no `type`, so that `cpu: 0.5` is accepted without quotes, as it is in a pod.
fn scalar(pattern: &str) -> Value {
    json!({
        "x-kubernetes-preserve-unknown-fields": true,
        "pattern": format!("^({pattern})$"),
        "maxLength": 40,
        "minimum": 0,
        "maximum": 9.2e18,
    })
}

fn per_resource(value: &Value) -> Schema {
    json_schema!({"type": "object", "maxProperties": MAX_RESOURCES, "additionalProperties": value})
}

/// Refuses YARN's way of writing a percentage, `default: 40`, where it is typed.
fn with_default(mut schema: Schema, pattern: &str) -> Schema {
    schema.insert(
        "allOf".into(),
        json!([{"properties": {"default": {"pattern": format!("^(0|{pattern})$"), "maximum": 0}}}]),
    );
    schema
}

pub(super) fn quantity(_: &mut SchemaGenerator) -> Schema {
    scalar(QUANTITY).try_into().unwrap_or_default()
}

pub(super) fn quantities(_: &mut SchemaGenerator) -> Schema {
    per_resource(&scalar(QUANTITY))
}

pub(super) fn shares(_: &mut SchemaGenerator) -> Schema {
    with_default(
        per_resource(&scalar(&[PERCENT, WEIGHT, QUANTITY].join("|"))),
        &[PERCENT, WEIGHT].join("|"),
    )
}

pub(super) fn ceilings(_: &mut SchemaGenerator) -> Schema {
    with_default(
        per_resource(&scalar(&[PERCENT, QUANTITY].join("|"))),
        PERCENT,
    )
}

pub(super) fn number(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "number", "minimum": 0.000_001, "maximum": 1_000_000})
}

pub(super) fn numbers(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "maxProperties": 10_000, "additionalProperties": number(generator)})
}

pub(super) fn percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "number", "minimum": 0, "maximum": 100})
}

pub fn crds() -> Result<[Value; 3], serde_json::Error> {
    let rule = |rule: &str, message: &str| json!({"rule": rule, "message": message});
    let name_rules = [
        rule(
            "self.metadata.name == 'root' || self.metadata.name.startsWith('root.')",
            "metadata.name is the queue's path, so it must be root or start with root. (as in root.eng.ml)",
        ),
        rule(
            &format!(
                "self.metadata.name.matches('^[^.]{{1,63}}([.][^.]{{1,63}}){{0,{}}}$')",
                path::MAX_DEPTH - 1
            ),
            &format!(
                "metadata.name may have at most {} levels, each of at most 63 characters",
                path::MAX_DEPTH
            ),
        ),
        rule(
            "self.metadata.name == 'root' || !has(self.spec) || !has(self.spec.cluster)",
            "spec.cluster may be set only on the queue named root",
        ),
    ];
    let finish = |crd: CustomResourceDefinition, rules: &[Value]| {
        let mut crd = serde_json::to_value(crd)?;
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        if !rules.is_empty() {
            schema["x-kubernetes-validations"] = rules.into();
            // Every field of a queue is optional, so its spec is too.
            schema
                .as_object_mut()
                .map(|schema| schema.remove("required"));
            schema["properties"]["spec"]["default"] = json!({});
        }
        tidy(schema);
        Ok::<_, serde_json::Error>(crd)
    };
    Ok([
        finish(Queue::crd(), &name_rules)?,
        finish(ResourceType::crd(), &[])?,
        finish(ContainerAsk::crd(), &[])?,
    ])
}

/// Drops what the derive adds that would have the API server store nulls, and unwraps the comments'
/// lines.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    fields.retain(|key, value| key != "nullable" && !value.is_null());
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    fields.values_mut().for_each(tidy);
}

/// Checks `value` as the API server would by its schema. What it means is checked by conversion.
pub fn check_fields(value: &Value, schema: &Value, field: &str) -> Result<(), FieldError> {
    let kind = schema["type"].as_str().unwrap_or_default();
    let fits = match kind {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        _ => true,
    };
    let shown = || {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let beyond = |bound: &str, wrong: fn(&f64, &f64) -> bool| {
        value
            .as_f64()
            .zip(schema[bound].as_f64())
            .is_some_and(|(a, b)| wrong(&a, &b))
    };
    let longer = |length: Option<usize>, bound: &str| {
        length
            .zip(schema[bound].as_u64())
            .is_some_and(|(length, most)| length as u64 > most)
    };
    match value {
        Value::Null => Ok(()),
        _ if !fits => Err(FieldError::new(
            field,
            shown(),
            format!("must be of type {kind}"),
        )),
        _ if schema["enum"]
            .as_array()
            .is_some_and(|choices| !choices.contains(value)) =>
        {
            Err(FieldError::new(
                field,
                shown(),
                format!("must be one of {}", schema["enum"]),
            ))
        }
        _ if beyond("minimum", f64::lt) => Err(FieldError::new(
            field,
            shown(),
            format!("must be at least {}", schema["minimum"]),
        )),
        _ if beyond("maximum", f64::gt) => Err(FieldError::new(
            field,
            shown(),
            format!("must be at most {}", schema["maximum"]),
        )),
        _ if longer(value.as_array().map(Vec::len), "maxItems")
            || longer(value.as_object().map(Map::len), "maxProperties") =>
        {
            Err(FieldError::new(
                field,
                shown(),
                "has more entries than are allowed",
            ))
        }
        Value::String(text)
            if longer(Some(text.len()), "maxLength") || !matches_pattern(text, schema) =>
        {
            Err(FieldError::new(
                field,
                shown(),
                "is not well formed; see `kubectl explain`",
            ))
        }
        Value::Array(items) if kind == "array" => {
            items.iter().enumerate().try_for_each(|(index, item)| {
                check_fields(item, &schema["items"], &format!("{field}[{index}]"))
            })
        }
        Value::Object(fields) if kind == "object" => fields.iter().try_for_each(|(name, value)| {
            match schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties"))
            {
                Some(schema) => check_fields(value, schema, &format!("{field}.{name}")),
                None => Err(FieldError::new(field, name, "is not a field here")),
            }
        }),
        _ => Ok(()),
    }
}

fn matches_pattern(text: &str, schema: &Value) -> bool {
    thread_local!(static COMPILED: RefCell<crate::Map<String, Option<Regex>>> = RefCell::default());
    schema["pattern"].as_str().is_none_or(|pattern| {
        COMPILED.with_borrow_mut(|all| {
            all.entry(pattern.into())
                .or_insert_with(|| Regex::new(pattern).ok())
                .iter()
                .all(|regex| regex.is_match(text))
        })
    })
}
