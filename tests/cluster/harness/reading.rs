//! Reading objects and metrics. A read that fails is an error, never an empty answer on which an
//! assertion could pass.

use serde_json::Value;
use yarnq::{cluster::status_code, sandbox::Operator};

use super::{Cluster, block_on};

impl Cluster {
    /// Null only if the API server says that there is nothing at `path`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        match block_on(self.plane.client.request(request)) {
            Ok(object) => object,
            Err(error) if status_code(&error) == Some(404) => Value::Null,
            Err(error) => panic!("cannot get {path}: {error:?}"),
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        match self.get(path)["items"].take() {
            Value::Array(items) => items,
            _ => panic!("there is no list at {path}"),
        }
    }

    /// `name` is `NAME`, in `default`, or `NAMESPACE/NAME`.
    pub fn pod(&self, name: &str) -> Value {
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        self.get(&format!("/api/v1/namespaces/{namespace}/pods/{name}"))
    }

    pub fn mark(&self, pod: &str, key: &str) -> Value {
        self.pod(pod)["metadata"]["annotations"][format!("yarnq.io/{key}")].clone()
    }

    /// The names of the pods in `default` that start with `prefix` and that `pick` picks.
    pub fn pods(&self, prefix: &str, pick: impl Fn(&Value) -> bool) -> Vec<String> {
        let all = self.list("/api/v1/namespaces/default/pods");
        let picked = all
            .iter()
            .filter(|pod| name_of(pod).starts_with(prefix) && pick(pod));
        picked.map(|pod| name_of(pod).to_owned()).collect()
    }

    /// Each Event of ours with `reason`, as `POD: MESSAGE`.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let path = format!("/api/v1/events?fieldSelector=reason={reason},source=yarnq");
        let describe = |event: &Value| {
            let pod = event["involvedObject"]["name"].as_str().unwrap();
            let message = event["message"].as_str().unwrap();
            format!("{pod}: {message}")
        };
        self.list(&path).iter().map(describe).collect()
    }

    #[track_caller]
    pub fn metric(&self, prefix: &str) -> u64 {
        metric(&self.operator, prefix).unwrap()
    }
}

/// The sum of the operator's series that start with `prefix`.
pub fn metric(operator: &Operator, prefix: &str) -> Result<u64, String> {
    let text = operator.get("/metrics").ok_or("the scrape failed")?;
    sum_of_series(&text, prefix).ok_or(format!("no series starts with {prefix}"))
}

/// `None` if no series in the text starts with `prefix`.
pub fn sum_of_series(text: &str, prefix: &str) -> Option<u64> {
    let series = text.lines().filter(|line| line.starts_with(prefix));
    let values = series.map(|line| {
        let (_, value) = line.rsplit_once(' ').unwrap();
        value.trim_end_matches(".0").parse::<u64>().unwrap()
    });
    values.reduce(|sum, value| sum + value)
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].is_array()
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn has_succeeded(pod: &Value) -> bool {
    pod["status"]["phase"] == "Succeeded"
}

pub fn is_unschedulable(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["reason"] == "Unschedulable"
}
