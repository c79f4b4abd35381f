//! An `AdmissionReview` and its reply. Objects stay as text until a hook knows what to read them
//! as.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::{
    Name,
    api::{markers, parse_uid},
    cluster::{describe, model::Creator},
    queues::Identity,
    scheduler::{Cause, Reason},
};

/// The API server keeps a few warnings of this length whole.
const LONGEST_WARNING: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a> {
    uid: Name,
    #[serde(default)]
    pub namespace: Name,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    user_info: UserInfo,
    options: Option<Options>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: Name,
    groups: Vec<Name>,
    extra: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<Name>,
}

#[derive(Default)]
pub(super) struct Admitted {
    /// JSON Patch operations.
    pub patch: Vec<Value>,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{0}")]
    Never(Reason),
    /// Clients retry this one.
    #[error("yarnq could not check this: {}", describe(.0))]
    NotNow(#[from] kube::Error),
}

impl<T: Into<Reason>> From<T> for Refusal {
    fn from(reason: T) -> Self {
        Refusal::Never(reason.into())
    }
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Review<'a> {
            #[serde(borrow)]
            request: Request<'a>,
        }
        serde_json::from_slice(body).map(|review: Review| review.request)
    }

    pub fn object<T: DeserializeOwned>(&self) -> Result<T, Reason> {
        read(self.object.map_or("null", RawValue::get))
    }

    pub fn old_object<T: DeserializeOwned>(&self) -> Result<Option<T>, Reason> {
        self.old_object.map(|object| read(object.get())).transpose()
    }

    pub fn user(&self) -> Identity {
        markers::identity(&self.user_info.username, self.user_info.groups.clone())
    }

    pub fn creator(&self) -> Creator {
        let from_pod = self
            .user_info
            .extra
            .get("authentication.kubernetes.io/pod-uid")
            .and_then(|uids| uids.first());
        Creator {
            who: self.user(),
            from_pod: from_pod.map(|uid| parse_uid(uid)),
            by_controller: false,
        }
    }

    /// Whether the request comes from one of the named controllers of kube-controller-manager.
    pub fn is_from(&self, controllers: &[&str]) -> bool {
        let user = &self.user_info.username;
        user == "system:kube-controller-manager"
            || user
                .strip_prefix("system:serviceaccount:kube-system:")
                .is_some_and(|name| controllers.contains(&name))
    }

    pub fn wants_forecast(&self) -> bool {
        self.options.as_ref().is_some_and(|options| {
            options.field_manager.as_deref() == Some(super::FORECAST_MANAGER)
        })
    }

    pub fn is_from_kubelet(&self) -> bool {
        self.user_info
            .groups
            .iter()
            .any(|group| group == "system:nodes")
    }

    pub fn reply(&self, outcome: Result<Admitted, Refusal>) -> Result<Vec<u8>, serde_json::Error> {
        let mut response = json!({"uid": self.uid, "allowed": outcome.is_ok()});
        match outcome {
            Ok(Admitted { patch, warnings }) => {
                if !patch.is_empty() {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] = json!(ByteString(serde_json::to_vec(&patch)?));
                }
                if !warnings.is_empty() {
                    let printable = |text: &String| {
                        text.chars()
                            .filter(|c| !c.is_control())
                            .take(LONGEST_WARNING)
                            .collect::<String>()
                    };
                    response["warnings"] = warnings.iter().map(printable).collect();
                }
            }
            Err(refusal) => {
                let (code, reason) = if matches!(refusal, Refusal::Never(_)) {
                    (403, "Forbidden")
                } else {
                    (503, "ServiceUnavailable")
                };
                response["status"] =
                    json!({"code": code, "reason": reason, "message": refusal.to_string()});
            }
        }
        serde_json::to_vec(
            &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        )
    }
}

impl Admitted {
    pub fn warning(warning: impl Into<Option<String>>) -> Self {
        Admitted {
            patch: Vec::new(),
            warnings: warning.into().into_iter().collect(),
        }
    }

    /// Sets `wanted`, and removes every other annotation that `ours` picks.
    pub fn annotate(
        &mut self,
        metadata: &ObjectMeta,
        ours: impl Fn(&str) -> bool,
        wanted: &BTreeMap<&str, String>,
    ) {
        let Some(present) = metadata
            .annotations
            .as_ref()
            .filter(|present| !present.is_empty())
        else {
            self.patch.extend(
                (!wanted.is_empty()).then(
                    || json!({"op": "add", "path": "/metadata/annotations", "value": wanted}),
                ),
            );
            return;
        };
        let path = |key: &str| format!("/metadata/annotations/{}", escape(key));
        let unwanted = present
            .keys()
            .filter(|key| ours(key) && !wanted.contains_key(key.as_str()));
        self.patch
            .extend(unwanted.map(|key| json!({"op": "remove", "path": path(key)})));
        let missing = wanted
            .iter()
            .filter(|(key, value)| present.get(**key) != Some(value));
        self.patch.extend(
            missing.map(|(key, value)| json!({"op": "add", "path": path(key), "value": value})),
        );
    }
}

/// One step of a JSON Pointer.
pub(super) fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn read<T: DeserializeOwned>(text: &str) -> Result<T, Reason> {
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path is slow, so it is done only once something is known to be wrong.
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text))
                .err();
        Cause::InvalidPod
            .because(tracked.map_or_else(|| error.to_string(), |error| error.to_string()))
    })
}
