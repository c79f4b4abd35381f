//! Seeded fuzzing of the quantity parser and of the webhooks' handlers. `YARNQ_FUZZ` multiplies the
//! number of cases.

#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

use kube::{Client, Config, core::DeserializeGuard};
use serde_json::{Value, json};
use yarnq::{
    api::{Node, Pod, Queue, ResourceType},
    cluster::{Mirror, Model, model::Tracked},
    resources::{Quantity, Resource},
    sandbox::Port,
    webhook::{Hook, Webhooks},
};

fn cases(default: usize) -> usize {
    default * std::env::var("YARNQ_FUZZ").map_or(1, |factor| factor.parse().unwrap())
}

#[test]
fn any_text_is_a_quantity_or_an_error_and_an_amount_reads_back_as_it_was_spelled() {
    let pieces = [
        "0",
        "1",
        "9",
        "999999999",
        "000000000",
        ".",
        "-",
        "+",
        "e",
        "E",
        "i",
        "K",
        "k",
        "M",
        "G",
        "P",
        "m",
        "n",
        "u",
        " ",
        "é",
        "%",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut parsed = 0;
    for _ in 0..cases(500_000) {
        let text: String = (0..random.usize(..9))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        let Ok(quantity) = text.parse::<Quantity>() else {
            continue;
        };
        parsed += 1;
        for resource in [Resource::CPU, Resource::MEMORY, "a/b".into()] {
            let amount = resource.amount(quantity);
            assert_eq!(
                resource.amount(resource.spell(amount).parse().unwrap()),
                amount,
                "{text:?}"
            );
        }
    }
    assert!(parsed > 10_000);
}

fn pod() -> Value {
    let resources =
        json!({"requests": {"cpu": "1", "yarn.io/gpu": "1"}, "limits": {"memory": "1Gi"}});
    let container = json!({"name": "main", "resources": resources, "restartPolicy": "Always", "ports": [{"hostPort": 80}]});
    let selector = json!({"matchLabels": {"spark-role": "executor"}, "matchExpressions": [{"key": "k", "operator": "NotIn", "values": ["v"]}]});
    let peers = json!([{"labelSelector": selector, "topologyKey": "pool", "namespaceSelector": {}, "matchLabelKeys": ["spark-role"]}]);
    let peers = json!({"requiredDuringSchedulingIgnoredDuringExecution": peers});
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "Gt", "values": ["0"]}]});
    json!({
        "metadata": {
            "name": "p", "namespace": "n", "uid": "1",
            "labels": {"yarnq.io/queue": "a", "yarnq.io/gang-size": "2", "yarnq.io/priority": "1", "yarnq.io/ask": "k", "spark-role": "executor", "spark-app-selector": "s"},
            "annotations": {"yarnq.io/assigned-queue": "root.a", "yarnq.io/user": "u", "yarnq.io/groups": "[\"g\"]", "yarnq.io/assigned-app": "s",
                "yarnq.io/assigned-priority": "2", "yarnq.io/assigned-role": "driver", "yarnq.io/submitted": "2026-01-01T00:00:00Z"},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "1", "controller": true}],
        },
        "spec": {
            "containers": [container], "initContainers": [container], "overhead": {"cpu": "1m"}, "resources": resources, "priority": 1,
            "schedulingGates": [{"name": "yarnq.io/admission"}], "nodeSelector": {"pool": "1"}, "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}, "podAffinity": peers, "podAntiAffinity": peers},
            "topologySpreadConstraints": [{"labelSelector": selector, "topologyKey": "pool", "maxSkew": 1, "minDomains": 2, "whenUnsatisfiable": "DoNotSchedule"}],
            "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}, {"name": "b", "ephemeral": {}}],
        },
        "status": {"nominatedNodeName": "n", "containerStatuses": [container], "conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]},
    })
}

/// Replaces, removes or repeats one part, at any depth.
fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    let texts = [
        "",
        "0",
        "-1",
        "1e30",
        "9223372036854775807",
        "99Ei",
        "root",
        "root.u.x",
        "root..",
        "{",
        "\u{0}é~/",
        "driver",
        "5000",
        "9999-12-31T23:59:59Z",
    ];
    match value {
        Value::Object(fields) if !fields.is_empty() && random.u8(..20) > 0 => {
            let key = fields
                .keys()
                .nth(random.usize(..fields.len()))
                .unwrap()
                .clone();
            if random.u8(..8) == 0 {
                drop(fields.remove(&key));
            } else {
                mutate(&mut fields[&key], random);
            }
        }
        Value::Array(items) if !items.is_empty() && random.u8(..20) > 0 => {
            items.extend(random.bool().then(|| items[0].clone()));
            mutate(&mut items[0], random);
        }
        Value::String(text) if random.u8(..10) > 0 => *text = random.choice(texts).unwrap().into(),
        _ => *value = json!([null, -1, 0, i32::MAX, 1e300, [], {}, true])[random.usize(..8)].take(),
    }
}

fn model() -> Model {
    let mut model = Model::new("yarnq-system");
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "yarnq.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rules =
        json!([{"queue": "root.u.{user}"}, {"queue": "{label:spark-role}", "override": true}]);
    for (name, spec) in [
        (
            "root",
            json!({"cluster": {"placementRules": rules, "partitions": {"x": {"exclusive": false}}}}),
        ),
        (
            "root.a",
            json!({"maxCapacity": {"cpu": 6}, "users": {"limitFactor": 1, "minimumPercent": 10}, "administer": {"users": ["*"]}}),
        ),
        ("root.u", json!({"autoCreate": {}})),
    ] {
        serde_json::from_value::<DeserializeGuard<Queue>>(object("Queue", name, spec))
            .unwrap()
            .put(&mut model);
    }
    let gpu = object(
        "ResourceType",
        "gpu",
        json!({"resource": "nvidia.com/gpu", "aliases": ["yarn.io/gpu"], "increment": 2}),
    );
    serde_json::from_value::<DeserializeGuard<ResourceType>>(gpu)
        .unwrap()
        .put(&mut model);
    let status = json!({"allocatable": {"cpu": "64", "memory": "64Gi", "nvidia.com/gpu": "8", "pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]});
    serde_json::from_value::<Node>(
        json!({"metadata": {"name": "n", "labels": {"pool": "1"}}, "status": status}),
    )
    .unwrap()
    .put(&mut model);
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n"}});
    serde_json::from_value::<kube::core::PartialObjectMeta<k8s_openapi::api::core::v1::Namespace>>(
        namespace,
    )
    .unwrap()
    .put(&mut model);
    model.core.lead();
    model
}

/// Time is paused, so that a handler's waits cost nothing. Its lookups go to a closed port, and
/// fail.
#[tokio::test(start_paused = true)]
async fn any_review_gets_an_answer_or_an_error_and_any_pod_leaves_the_books_exact() {
    let closed = Port::reserve().unwrap();
    let mirror = Mirror::new(model());
    let client =
        Client::try_from(Config::new(format!("http://{closed}").parse().unwrap())).unwrap();
    let webhooks = Webhooks::new(
        mirror.clone(),
        client,
        false,
        Box::new(|_, _, _| ()),
        tokio::sync::mpsc::channel(1).0,
    );
    let mut random = fastrand::Rng::with_seed(1);
    let mut outcomes = [0; 2];
    for _ in 0..cases(20_000) {
        let (hook, _) = random.choice(Hook::ALL).unwrap();
        let object = match hook {
            Hook::MutateWorkload | Hook::ValidateWorkload => {
                json!({"kind": "Job", "metadata": pod()["metadata"], "spec": {"template": pod()}})
            }
            Hook::MutateAsk | Hook::ValidateAsk => {
                let spec = json!({"queue": "a", "resources": {"cpu": "1"}, "count": 3, "minCount": 2, "holdFor": "1m", "priority": 1});
                json!({"apiVersion": "yarnq.io/v1alpha1", "kind": "ContainerAsk", "metadata": pod()["metadata"], "spec": spec})
            }
            _ => pod(),
        };
        let who = json!({"username": "u", "groups": ["g"], "extra": {"authentication.kubernetes.io/pod-uid": ["1"]}});
        let mut request = json!({"uid": "1", "namespace": "n", "userInfo": who, "options": {"fieldManager": "yarnq-why"}, "object": object, "oldObject": object});
        (0..random.usize(..6)).for_each(|_| mutate(&mut request["object"], &mut random));
        (0..random.usize(..2)).for_each(|_| mutate(&mut request, &mut random));
        let mut body = json!({"request": request}).to_string().into_bytes();
        if random.u8(..10) == 0 {
            let at = random.usize(..body.len());
            body[at] = random.u8(..);
        }
        if let Ok((reply, _)) = webhooks.answer(hook, &body).await {
            outcomes[usize::from(
                serde_json::from_slice::<Value>(&reply).unwrap()["response"]["allowed"]
                    .as_bool()
                    .unwrap(),
            )] += 1;
        }
        if let Ok(pod) = serde_json::from_value::<Pod>(request["object"].clone()) {
            let mut model = mirror.lock();
            pod.put(&mut model);
            model.core.advance(usize::MAX);
            model.core.audit().unwrap();
        }
    }
    assert!(outcomes.iter().all(|count| *count > 2000), "{outcomes:?}");
}
