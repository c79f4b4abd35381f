//! Running it: outages, certificates, limits, and getting in and out.

use http::Request;
use k8s_openapi::ByteString;
use kube::{Client, Config};
use serde_json::json;
use yarnq::{sandbox::NAMESPACE, webhook::MAX_BODY};

use crate::{harness::*, manifests::*, replicas::second_replica};

scenarios![
    k18_only_managed_pods_depend_on_the_operator,
    certificates_rotate_with_no_failed_request,
    a_certificate_from_elsewhere_is_served_and_followed,
    input_past_a_limit_is_refused,
    observing_warns_and_lets_everything_run,
    release_all_works_with_the_operator_dead_and_queues_outlive_an_uninstall,
    applying_the_rendered_chart_again_disturbs_nothing,
    what_format_1_stored_opens_whole,
];

fn k18_only_managed_pods_depend_on_the_operator(c: &mut Cluster) {
    c.nodes("n", "cpu=4", "");
    c.queues(&[("root.default", "maxCapacity: {cpu: 1}")]);
    c.kubectl("create namespace doomed");
    block_on(c.plane.await_namespace("doomed")).unwrap();
    c.start_pod(&pod("first", "", "cpu=1"));
    c.apply(
        pod("gated", "", "cpu=1").to_string()
            + &pod("doomed/gated", "default", "cpu=1").to_string(),
    );
    c.stop();
    c.start_pod(&pod("plain/unmanaged", "", "cpu=1"));
    c.start_pod(&pod("plain/executor", "", "").spark("s", "executor"));
    c.start_pod(&pod("kube-system/system", "default", "cpu=1"));
    c.apply(
        pod("plain/web", "", "").within("Deployment").to_string()
            + &pod("daemon", "", "").within("DaemonSet").to_string(),
    );
    c.counts("daemon", is_running, 1);
    for managed in [pod("p", "", "cpu=1"), pod("plain/p", "default", "cpu=1")] {
        c.refuses(managed, &["failed calling webhook"]);
    }
    c.kubectl("delete pod/gated namespace/doomed");
    c.restart();
    c.status("root.default", "summary", "cpu 1/1/1");
}

fn certificates_rotate_with_no_failed_request(c: &mut Cluster) {
    c.nodes("n", "cpu=1", "");
    c.stop();
    c.patch(&format!("secret yarnq-tls -n {NAMESPACE}"), "{data: null}");
    c.operator.flags = vec!["--certificate-lifetime=20s".into()];
    let _leader = second_replica(c);
    let bundle = || {
        c.get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/yarnq")["webhooks"][0]["clientConfig"]["caBundle"].clone()
    };
    // The bundle changes when a second certificate joins it, and again when the first has expired.
    for _ in 0..2 {
        let before = bundle();
        until(|| {
            c.kubectl_as(
                "admin",
                "create --dry-run=server -f -",
                &pod("p", "", "cpu=1").to_string(),
            )
            .unwrap();
            expect(bundle() != before, "nothing has rotated")
        });
    }
    // An upgrade changes the webhooks, so the API server connects anew.
    c.install(&["webhook.timeoutSeconds=9"]);
    c.start_pod(&pod("p", "", "cpu=1"));
    c.spent = true;
}

/// The test does what cert-manager would: it fills the Secret and the webhooks' bundle.
fn a_certificate_from_elsewhere_is_served_and_followed(c: &mut Cluster) {
    c.spent = true;
    c.nodes("n", "cpu=8", "");
    c.stop();
    let renew = |c: &Cluster| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let metadata = json!({"name": "yarnq-external-tls", "namespace": NAMESPACE});
        let pair = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        c.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": pair}),
        );
        for kind in ["mutating", "validating"] {
            let mut all = c.get(&format!(
                "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/yarnq"
            ));
            for webhook in all["webhooks"].as_array_mut().unwrap() {
                webhook["clientConfig"]["caBundle"] =
                    json!(ByteString(made.cert.pem().into_bytes()));
            }
            c.kubectl_as("admin", "replace -f -", &all.to_string())
                .unwrap();
        }
        made.cert.der().to_vec()
    };
    renew(c);
    c.operator.flags = vec!["--external-certificate".into()];
    c.restart();
    c.start_pod(&pod("first", "", "cpu=1"));
    let renewed = renew(c);
    until(|| call_webhook(c, Some(&renewed), Vec::new()));
    until(|| c.apply_as("admin", pod("second", "", "cpu=1")));
    c.runs("second");
}

/// Returns the status. `trusted` is the one certificate to accept, in DER.
fn call_webhook(c: &Cluster, trusted: Option<&[u8]>, body: Vec<u8>) -> Result<u16, String> {
    let mut config = Config::new(format!("https://{}", c.operator.webhook).parse().unwrap());
    (config.accept_invalid_certs, config.root_cert) =
        (trusted.is_none(), trusted.map(|der| vec![der.into()]));
    let request = Request::post("/validate-pod").body(body.into()).unwrap();
    let reply = block_on(async { Client::try_from(config)?.send(request).await });
    reply
        .map(|reply| reply.status().as_u16())
        .map_err(|error| error.to_string())
}

fn input_past_a_limit_is_refused(c: &mut Cluster) {
    c.nodes("n", "cpu=1", "");
    c.queues(&[("root.a", "")]);
    c.refuses(
        object("Queue", &format!("root{}", ".a".repeat(16)), ""),
        &["16"],
    );
    let resources: Vec<_> = (0..65)
        .map(|number| format!("example.com/r{number}=1"))
        .collect();
    c.refuses(
        pod("p", "a", &resources.join(" ")),
        &["more than 64 different resources"],
    );
    c.refuses(
        ask("huge", "a", "cpu=1", "count: 5001, minCount: 1"),
        &["5000"],
    );
    let large = |name: &str| ask(name, "a", "cpu=2m", "count: 5000, minCount: 1");
    c.start_pod(&pod("filler", "a", "cpu=1"));
    c.apply(
        (0..10)
            .map(|number| large(&format!("k{number}")))
            .collect::<String>(),
    );
    c.ask_status("k9", "phase", "Pending");
    c.refuses(large("one-more"), &["InvalidAsk: ", "50000 slots in all"]);

    assert_eq!(call_webhook(c, None, vec![b' '; MAX_BODY + 1]), Ok(413));
}

fn observing_warns_and_lets_everything_run(c: &mut Cluster) {
    c.spent = true;
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 2}")]);
    c.start_pod(&pod("first", "a", "cpu=2"));
    c.apply(pod("gated", "a", "cpu=1"));
    c.install(&["observeOnly=true"]);
    c.operator.flags = vec!["--observe".into()];
    c.restart();
    c.runs("gated");
    c.kubectl("delete pod gated");
    c.status("root.a", "used/cpu", "2");
    assert_has(
        &c.apply(pod("held", "a", "cpu=1")),
        &["Warning: ", "QueueFull: "],
    );
    assert_has(
        &c.apply(pod("refused", "a", "cpu=3")),
        &["Warning: ", "ExceedsQueueCeiling: "],
    );
    c.stop();
    c.apply(pod("unseen", "a", "cpu=1"));
    c.counts("", is_running, 4);

    // Pods that were running when yarnq began to enforce are charged and left alone.
    c.operator.flags.clear();
    c.install(&[]);
    c.restart();
    c.status("root.a", "used/cpu", "7");
    c.counts("", is_running, 4);
}

fn release_all_works_with_the_operator_dead_and_queues_outlive_an_uninstall(c: &mut Cluster) {
    c.spent = true;
    c.nodes("n", "cpu=8", "");
    c.queues(&[("root.a", "maxCapacity: {cpu: 1}")]);
    c.apply(pod("p", "a", "cpu=1").times(4));
    c.apply(pod("other", "a", "cpu=1").spec("schedulingGates: [{name: example.com/wait}]"));
    c.runs("p-0");
    c.operator.process = None;
    assert_has(
        &c.yarnq_as("alice", "release-all", "").unwrap_err(),
        &["forbidden"],
    );
    assert_has(&c.yarnq("release-all"), &["Released 4 pods"]);
    c.apply(pod("p-new", "a", "cpu=1"));
    c.counts("p", is_running, 5);
    assert_eq!(
        c.pod("other")["spec"]["schedulingGates"],
        json!([{"name": "example.com/wait"}])
    );

    c.run(
        c.plane
            .programs
            .command("helm")
            .args(["uninstall", "yarnq", "-n", NAMESPACE]),
        "",
    )
    .unwrap();
    assert_has(&c.kubectl("get queues"), &["root.a"]);
    std::fs::remove_file(c.plane.path("yarnq.kubeconfig")).unwrap();
    c.install(&[]);
    c.restart();
    c.kubectl("delete pods --all");
    c.start_pod(&pod("again", "a", "cpu=1"));
    c.kubectl("delete crd queues.yarnq.io");
    assert_eq!(
        c.yarnq_as("admin", "queues", "").unwrap_err(),
        "error: yarnq's CRDs are not in this cluster; install its Helm chart"
    );
}

fn applying_the_rendered_chart_again_disturbs_nothing(c: &mut Cluster) {
    c.spent = true;
    c.nodes("n", "cpu=1", "");
    let values = format!("replicaCount=0,webhook.url=https://{}", c.operator.webhook);
    let render = || {
        c.run(
            c.plane.programs.command("helm").args([
                "template",
                "yarnq",
                "charts/yarnq",
                "-n",
                NAMESPACE,
                "--set",
                &values,
            ]),
            "",
        )
        .unwrap()
    };
    let versions = || {
        let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,secret/yarnq-tls,crds,deployments";
        kinds
            .split(',')
            .map(|kind| {
                c.kubectl(&format!(
                    "get {kind} -n {NAMESPACE} -o jsonpath={{..generation}}{{.data}}"
                ))
            })
            .collect::<Vec<_>>()
    };
    let manifests = render();
    assert_eq!(render(), manifests);
    c.apply(&manifests);
    let before = versions();
    c.apply(&manifests);
    assert_eq!(versions(), before);
    c.start_pod(&pod("p", "", "cpu=1"));
    c.kubectl("apply --dry-run=server -f deploy/yarnq.yaml");
}

/// Every later version must pass this with `format-1.yaml` as it is.
fn what_format_1_stored_opens_whole(c: &mut Cluster) {
    c.spent = true;
    c.stop();
    c.nodes("n", "cpu=8", "yarnq.io/partition=x");
    c.yarnq("release-all");
    c.kubectl("create -f tests/data/format-1.yaml");
    c.patch("ask k --subresource status", "{status: {phase: Granted, granted: 1, slots: [{node: 'n', partition: x, until: '2100-01-01T00:00:00.000000Z'}]}}");
    c.runs("driver");
    c.install(&[]);
    c.restart();
    c.status("root.a", "partitions/x/used/cpu", "3");
    c.ask_status("k", "slots/0/until", "2100-01-01T00:00:00.000000Z");
    c.waits("executor", "QueueFull");
    let apps: serde_json::Value = serde_json::from_str(&c.yarnq("apps -o json")).unwrap();
    let fields = ["name", "user", "priority", "submitted", "started"]
        .map(|field| apps["items"][0][field].clone());
    assert_eq!(
        json!(fields),
        json!([
            "etl",
            "alice",
            7,
            "2026-01-01T00:00:00Z",
            "2026-01-01T00:00:01Z"
        ])
    );
    c.kubectl("delete ask k");
    c.runs("executor");
}
