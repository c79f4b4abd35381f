//! The node registry's memory, kept in a ConfigMap so that it survives a restart.

use std::io;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::{Api, Client};
use serde_json::json;

use super::{PatchKind, patch};
use crate::nodes::Memory;

pub const NAME: &str = "yarnq-nodes";
/// A later format takes a new key.
const KEY: &str = "nodes.v1.json.gz";

/// Empty if nothing was saved. What cannot be read is logged and dropped: the registry then starts
/// from the nodes that exist, which is better than not starting.
pub async fn load(client: &Client, namespace: &str) -> Result<Memory, kube::Error> {
    let saved = Api::<ConfigMap>::namespaced(client.clone(), namespace)
        .get_opt(NAME)
        .await?;
    let Some(bytes) = saved.and_then(|saved| saved.binary_data?.remove(KEY)) else {
        return Ok(Memory::default());
    };
    Ok(decode(&bytes.0)
        .inspect_err(|error| tracing::error!(%error, "cannot read the saved nodes"))
        .unwrap_or_default())
}

pub async fn save(client: &Client, namespace: &str, memory: &Memory) -> Result<(), kube::Error> {
    let bytes = encode(memory).map_err(|error| kube::Error::Service(error.into()))?;
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/{NAME}");
    patch(
        client,
        &path,
        PatchKind::Merge,
        &json!({"binaryData": {KEY: ByteString(bytes)}}),
    )
    .await
}

fn encode(memory: &Memory) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    io::Write::write_all(&mut encoder, &serde_json::to_vec(memory)?)?;
    encoder.finish()
}

fn decode(bytes: &[u8]) -> serde_json::Result<Memory> {
    serde_json::from_reader(io::BufReader::new(GzDecoder::new(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Format 1, which every later version must open whole.
    const VERSION_1: &str = r#"{"nodes":[{"node":{"name":"a","labels":{"pool":"gpu"},"taints":[{"key":"k","value":"v","effect":"NoSchedule"}],"allocatable":{"cpu":8000,"nvidia.com/gpu":4}},"since":1700000000000000}],"pools":{"gpu":{"labels":[{"pool":"gpu"}],"size":{"cpu":7900}}}}"#;

    #[test]
    fn format_1_opens_whole() {
        let memory: Memory = serde_json::from_str(VERSION_1).unwrap();
        assert_eq!(
            serde_json::to_string(&decode(&encode(&memory).unwrap()).unwrap()).unwrap(),
            VERSION_1
        );
    }
}
