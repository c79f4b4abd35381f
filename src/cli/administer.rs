//! `yarnq move`, `priority` and `kill`. Each marks the application's pods; the webhook checks the
//! caller's right to.

use anyhow::{Result, anyhow, bail, ensure};
use kube::{Api, Client, api::ListParams, core::DeserializeGuard};
use serde_json::json;

use super::{Target, output::print, why::ours_in};
use crate::{
    api::{Pod, Queue, keys, markers},
    cluster::{Model, PatchKind, describe, model::Tracked, patch, status_code},
    queues::path,
};

/// A pod that was created as the others were being marked may have missed the change, so the list
/// is read again.
const PASSES: usize = 5;

#[derive(clap::Args)]
pub struct Which {
    /// The application, as `yarnq apps` names it
    app: String,
    /// Its user, if several have an application of that name
    #[arg(long)]
    user: Option<String>,
}

#[derive(clap::Args)]
#[group(id = "target", required = true, multiple = false, args = ["queue", "to"])]
pub struct Move {
    #[command(flatten)]
    which: Which,
    /// The queue to move it to
    queue: Option<String>,
    /// The same, as an option
    #[arg(long, alias = "queue", value_name = "QUEUE")]
    to: Option<String>,
}

#[derive(clap::Args)]
pub struct Priority {
    #[command(flatten)]
    which: Which,
    /// Its new rank in its queue; higher goes first
    #[arg(allow_negative_numbers = true)]
    priority: i32,
}

#[derive(clap::Args)]
pub struct Kill {
    #[command(flatten)]
    which: Which,
}

impl Move {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let (client, namespace) = target.connect().await?;
        let name = self.queue.or(self.to).unwrap_or_default();
        let queue = match Api::<DeserializeGuard<Queue>>::all(client.clone())
            .list(&ListParams::default())
            .await
        {
            Ok(queues) => {
                let mut model = Model::default();
                queues.into_iter().for_each(|queue| queue.put(&mut model));
                model.settle();
                model.core.tree().resolve(&name)?.path.to_string()
            }
            // Without the right to list queues, only a path will do. The webhook checks it.
            Err(error) if status_code(&error) == Some(403) => {
                if path::is_within(&name, path::ROOT) {
                    name
                } else {
                    format!("root.{name}")
                }
            }
            Err(error) => return Err(error.into()),
        };
        let pods = self
            .which
            .mark(&client, &namespace, keys::ASSIGNED_QUEUE, &queue)
            .await?;
        print(&format!(
            "Moved {} ({} pods) to {queue}.\n",
            self.which.app,
            pods.len()
        ))
    }
}

impl Priority {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let (client, namespace) = target.connect().await?;
        let pods = self
            .which
            .mark(
                &client,
                &namespace,
                keys::ASSIGNED_PRIORITY,
                &self.priority.to_string(),
            )
            .await?;
        print(&format!(
            "Set the priority of {} ({} pods) to {}.\n",
            self.which.app,
            pods.len(),
            self.priority
        ))
    }
}

impl Kill {
    pub(super) async fn run(self, target: &Target) -> Result<()> {
        let (client, namespace) = target.connect().await?;
        let pods = self
            .which
            .mark(&client, &namespace, keys::KILLED, "true")
            .await?;
        if let Some(owner) = pods
            .iter()
            .filter_map(Pod::controller)
            .find(|owner| !["Job", "Pod"].contains(&owner.kind.as_str()))
        {
            eprintln!(
                "warning: {} {:?} may create its pods again; delete it, or what owns it, to end it for good",
                owner.kind.escape_debug(),
                owner.name
            );
        }
        print(&format!(
            "Killed {} ({} pods). The operator deletes them.\n",
            self.which.app,
            pods.len()
        ))
    }
}

impl Which {
    /// Sets an annotation on every pod of the application, ended ones included, and returns them.
    async fn mark(
        &self,
        client: &Client,
        namespace: &str,
        key: &str,
        value: &str,
    ) -> Result<Vec<Pod>> {
        let first = self.pods(client, namespace).await?;
        ensure!(
            first.iter().any(|pod| !pod.has_ended()),
            "there is no application {:?} in namespace {namespace}; see `yarnq apps`",
            self.app
        );
        let mut pods = first.clone();
        for pass in 0..PASSES {
            pods.retain(|pod| {
                pod.annotation(key) != Some(value)
                    && (pod.annotation(keys::ASSIGNED_QUEUE).is_some() || !pod.has_ended())
            });
            if pods.is_empty() {
                return Ok(first);
            }
            // A dry run first, so that one pod's refusal does not leave the application half
            // changed.
            for query in ["?dryRun=All", ""].into_iter().skip(usize::from(pass > 0)) {
                for pod in &pods {
                    let metadata = json!({"uid": pod.metadata.uid, "labels": {keys::ADMINISTERED: "true"}, "annotations": {key: value}});
                    let path = crate::cluster::pod_path(namespace, pod.name()) + query;
                    match patch(
                        client,
                        &path,
                        PatchKind::Merge,
                        &json!({"metadata": metadata}),
                    )
                    .await
                    {
                        Err(error) if status_code(&error) != Some(404) => {
                            return Err(anyhow!("{}", ours_in(&describe(&error))));
                        }
                        _ => {}
                    }
                }
            }
            pods = self.pods(client, namespace).await?;
        }
        bail!(
            "new pods of {} keep coming without the change; run this again",
            self.app
        )
    }

    /// Its driver first and then by age, since new pods follow the first of them.
    async fn pods(&self, client: &Client, namespace: &str) -> Result<Vec<Pod>> {
        let mut pods = Api::<Pod>::namespaced(client.clone(), namespace)
            .list(&ListParams::default())
            .await?
            .items;
        let user = |pod: &Pod| pod.annotation(keys::USER).map(str::to_owned);
        pods.retain(|pod| {
            let app = pod
                .tenancy(
                    path::ROOT.into(),
                    std::sync::Arc::default(),
                    user(pod).is_some(),
                )
                .app;
            app == self.app && (self.user.is_none() || user(pod) == self.user)
        });
        let users: std::collections::BTreeSet<_> = pods
            .iter()
            .filter(|pod| !pod.has_ended())
            .filter_map(user)
            .collect();
        ensure!(
            users.len() < 2,
            "users {users:?} each have an application {:?}; choose one with --user",
            self.app
        );
        pods.retain(|pod| user(pod).is_none_or(|user| users.is_empty() || users.contains(&user)));
        pods.sort_by_key(|pod| (!pod.is_driver(), markers::submitted(&pod.metadata)));
        Ok(pods)
    }
}
