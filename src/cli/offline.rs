//! The cluster that `check` and `simulate` are told of, with manifests and `--nodes`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::output::read_objects;
use crate::{
    api::{Quantities, Scalar, amounts},
    nodes::NodeSpec,
    report::check::Manifests,
    resources::Resource,
};

const MOST_NODES: usize = 20_000;
/// The kubelet's default.
const POD_SLOTS: &str = "110";

/// Reads the manifests in `files`. Each of `nodes` is a file of Node objects, or else describes
/// nodes.
pub fn read_manifests(files: &[PathBuf], nodes: &[String]) -> Result<Manifests> {
    let (described, node_files): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|nodes| nodes.contains('='));
    let files = files.iter().map(PathBuf::as_path);
    let mut objects = Vec::new();
    for file in files.chain(node_files.into_iter().map(Path::new)) {
        objects.extend(read_objects(file)?);
    }
    let mut manifests = Manifests::read(objects)?;
    for (index, text) in described.into_iter().enumerate() {
        manifests.described_nodes.extend(describe(index, text)?);
    }
    Ok(manifests)
}

/// Reads `4xcpu=32,memory=128Gi,label:pool=a100`.
fn describe(index: usize, text: &str) -> Result<impl Iterator<Item = NodeSpec>> {
    let counted = text
        .split_once(['x', ':'])
        .and_then(|(count, rest)| Some((count.trim().parse().ok()?, rest)));
    let (count, rest): (usize, _) = counted.unwrap_or((1, text));
    ensure!(
        count <= MOST_NODES,
        "--nodes: {count} is over the limit of {MOST_NODES}"
    );
    let mut node = NodeSpec::default();
    let mut quantities = Quantities::from([(Resource::PODS.to_string(), Scalar(POD_SLOTS.into()))]);
    for entry in rest.split(',').map(str::trim) {
        let (name, value) = entry
            .split_once('=')
            .ok_or_else(|| anyhow!("--nodes: {entry:?} is not NAME=VALUE"))?;
        if let Some(key) = name.strip_prefix("label:") {
            node.labels.insert(key.into(), value.into());
        } else {
            quantities.insert(name.into(), Scalar(value.into()));
        }
    }
    node.allocatable = amounts("--nodes", &quantities)?;
    Ok((0..count).map(move |number| {
        let mut node = node.clone();
        node.name = format!("given-{index}-{number}").into();
        node.labels
            .insert(crate::nodes::HOSTNAME.into(), node.name.clone());
        node
    }))
}
