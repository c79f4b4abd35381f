//! The webhooks' certificate, shared by all replicas through a Secret.
//!
//! The Secret holds generations of self-signed certificates, and the API server is told to trust
//! every one that has not expired. A new one is trusted for a while before it is served, so
//! rotation fails no request.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{
            MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
        },
        core::v1::Secret,
    },
};
use kube::{
    Api, Client, Resource,
    runtime::{WatchStreamExt, watcher},
};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{NAME, PatchKind, client::watch_named, describe, now, patch};
use crate::time::Time;

const SECRET: &str = "yarnq-tls";
/// It has a name of its own, since Helm will not take over a Secret that something else made.
const EXTERNAL_SECRET: &str = "yarnq-external-tls";
const KEY: &str = "generations.v1.json";

/// A certificate chain and its key, in PEM.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Generation {
    #[serde(flatten)]
    pair: Pair,
    names: BTreeSet<String>,
    issued: Time,
    expires: Time,
}

pub struct Keeper {
    pub client: Client,
    pub namespace: String,
    /// `None` if something else, such as cert-manager, fills the Secret and the webhooks'
    /// `caBundle`.
    pub lifetime: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error(
        "no certificate has been issued yet, and there is no webhook configuration to issue one for"
    )]
    Absent,
}

impl Keeper {
    /// Keeps `served` at the pair to serve, for ever.
    pub async fn run(self, served: watch::Sender<Option<Pair>>) {
        let client = || self.client.clone();
        let mut changes = stream::select_all([
            watcher(
                Api::<Secret>::namespaced(client(), &self.namespace),
                watch_named(self.secret()),
            )
            .default_backoff()
            .map(drop)
            .boxed(),
            watcher(
                Api::<MutatingWebhookConfiguration>::all(client()),
                watch_named(NAME),
            )
            .default_backoff()
            .map(drop)
            .boxed(),
            watcher(
                Api::<ValidatingWebhookConfiguration>::all(client()),
                watch_named(NAME),
            )
            .default_backoff()
            .map(drop)
            .boxed(),
        ])
        .ready_chunks(16);
        loop {
            let pause = match self.reconcile().await {
                Ok(pair) => {
                    served.send_if_modified(|served| served.replace(pair.clone()) != Some(pair));
                    self.lifetime
                        .unwrap_or(Duration::MAX)
                        .div_f32(20.0)
                        .min(Duration::from_mins(10))
                }
                Err(error) => {
                    if !matches!(&error, Error::Api(error) if super::status_code(error) == Some(409))
                    {
                        tracing::warn!(%error, "cannot keep the certificate");
                    }
                    Duration::from_secs(1)
                }
            };
            drop(tokio::time::timeout(pause, changes.next()).await);
        }
    }

    fn secret(&self) -> &'static str {
        if self.lifetime.is_some() {
            SECRET
        } else {
            EXTERNAL_SECRET
        }
    }

    async fn reconcile(&self) -> Result<Pair, Error> {
        // The configurations are read first and written at that version, so an old bundle never
        // replaces a newer.
        let mutating = Api::<MutatingWebhookConfiguration>::all(self.client.clone())
            .get_opt(NAME)
            .await?;
        let validating = Api::<ValidatingWebhookConfiguration>::all(self.client.clone())
            .get_opt(NAME)
            .await?;
        let secret = Api::<Secret>::namespaced(self.client.clone(), &self.namespace)
            .get(self.secret())
            .await?;
        let read = |key: &str| {
            secret
                .data
                .as_ref()?
                .get(key)
                .and_then(|bytes| String::from_utf8(bytes.0.clone()).ok())
        };
        let Some(lifetime) = self.lifetime else {
            return read("tls.crt")
                .zip(read("tls.key"))
                .map(|(certificate, key)| Pair { certificate, key })
                .ok_or(Error::Absent);
        };
        let mutators: Vec<_> = mutating
            .iter()
            .flat_map(|all| all.webhooks.iter().flatten())
            .map(|hook| &hook.client_config)
            .collect();
        let validators: Vec<_> = validating
            .iter()
            .flat_map(|all| all.webhooks.iter().flatten())
            .map(|hook| &hook.client_config)
            .collect();
        let names: BTreeSet<_> = mutators
            .iter()
            .chain(&validators)
            .filter_map(|config| host(config))
            .collect();

        let stored: Vec<Generation> = read(KEY)
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        let now = now();
        let mut generations: Vec<_> = stored
            .iter()
            .filter(|each| each.expires > now)
            .cloned()
            .collect();
        let fresh = |each: &Generation| {
            each.names.is_superset(&names)
                && each.expires.since(now) > each.expires.since(each.issued) / 3
        };
        if !names.is_empty() && !generations.iter().any(fresh) {
            generations.push(issue(&names, lifetime)?);
        }
        if generations != stored {
            let data = ByteString(json!(generations).to_string().into_bytes());
            let body = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": {KEY: data}});
            patch(
                &self.client,
                &format!("/api/v1/namespaces/{}/secrets/{SECRET}", self.namespace),
                PatchKind::Merge,
                &body,
            )
            .await?;
            tracing::info!(?names, "certificates renewed");
        }
        let bundle = ByteString(
            generations
                .iter()
                .flat_map(|each| each.pair.certificate.bytes())
                .collect(),
        );
        self.inject(mutating.as_ref(), &mutators, &bundle).await?;
        self.inject(validating.as_ref(), &validators, &bundle)
            .await?;

        let usable = generations
            .iter()
            .filter(|each| each.names.is_superset(&names));
        let known = usable
            .clone()
            .rfind(|each| now.since(each.issued) > each.expires.since(each.issued) / 10);
        known
            .or(usable.clone().next())
            .map(|each| each.pair.clone())
            .ok_or(Error::Absent)
    }

    async fn inject<K: Resource<DynamicType = ()>>(
        &self,
        object: Option<&K>,
        hooks: &[&WebhookClientConfig],
        bundle: &ByteString,
    ) -> Result<(), Error> {
        let Some(object) = object.filter(|_| {
            hooks
                .iter()
                .any(|hook| hook.ca_bundle.as_ref() != Some(bundle))
        }) else {
            return Ok(());
        };
        let version = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": object.meta().resource_version});
        let bundles = (0..hooks.len()).map(
            |index| json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": bundle}),
        );
        let body: Value = bundles.chain([version]).collect();
        Ok(patch(
            &self.client,
            &format!("{}/{NAME}", K::url_path(&(), None)),
            PatchKind::Json,
            &body,
        )
        .await?)
    }
}

/// The name by which the API server calls a webhook.
fn host(config: &WebhookClientConfig) -> Option<String> {
    match (&config.service, &config.url) {
        (Some(service), _) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        (None, url) => Some(
            url.as_ref()?
                .parse::<http::Uri>()
                .ok()?
                .host()?
                .trim_matches(['[', ']'])
                .into(),
        ),
    }
}

fn issue(names: &BTreeSet<String>, lifetime: Duration) -> Result<Generation, rcgen::Error> {
    let issued = now();
    let key = KeyPair::generate()?;
    let moment = rcgen::date_time_ymd(1970, 1, 1) + issued.since(Time(0));
    let mut params = CertificateParams::new(Vec::from_iter(names.clone()))?;
    params
        .distinguished_name
        .push(DnType::CommonName, format!("{NAME} {}", issued.0));
    params
        .extended_key_usages
        .push(ExtendedKeyUsagePurpose::ServerAuth);
    // Backdated, for an API server whose clock is behind ours.
    (params.not_before, params.not_after) = (moment - Duration::from_hours(1), moment + lifetime);
    let pair = Pair {
        certificate: params.self_signed(&key)?.pem(),
        key: key.serialize_pem(),
    };
    Ok(Generation {
        pair,
        names: names.clone(),
        issued,
        expires: issued + lifetime,
    })
}
