//! `spark-submit` in cluster mode, as a user with the stock role `edit`.

use yarnq::sandbox::Error;

use crate::node::Node;

/// Room for the driver and two of the four executors.
const SET_UP: &str = r#"
    kubectl apply -f - <<<'{"apiVersion": "yarnq.io/v1alpha1", "kind": "Queue", "metadata": {"name": "root.etl"},
        "spec": {"maxCapacity": {"cpu": "750m"}, "maxAllocation": {"memory": "2Gi"}, "submit": {"users": ["alice"]}}}'
    kubectl create serviceaccount spark
    kubectl create rolebinding spark --clusterrole edit --serviceaccount default:spark --user alice
    until kubectl get queue root.etl | grep Running; do :; done"#;

pub async fn run(node: &Node) -> Result<(), Error> {
    node.sh(SET_UP).await?;
    let kubeconfig = node.plane.kubeconfig("alice")?;
    // This node has no cluster DNS, so the last two settings name addresses instead.
    let submit = |name: &str, flags: &str| {
        format!(
            "KUBECONFIG={} spark-submit --master k8s://$(kubectl config view -o jsonpath={{..server}}) --deploy-mode cluster \
             --conf spark.kubernetes.driver.label.yarnq.io/queue=etl --conf spark.kubernetes.driver.pod.name={name} \
             --conf spark.kubernetes.authenticate.driver.serviceAccountName=spark --conf spark.kubernetes.container.image=spark:test \
             --conf spark.kubernetes.driver.request.cores=250m --conf spark.kubernetes.executor.request.cores=250m \
             --conf spark.executor.instances=4 --conf spark.kubernetes.submission.waitAppCompletion=false {flags} \
             --conf spark.kubernetes.driver.master=https://10.96.0.1 --conf spark.kubernetes.executor.useDriverPodIP=true \
             --class SumOfSquares local:///opt/job.jar",
            kubeconfig.display()
        )
    };
    node.sh(&submit("sum", "")).await?;
    println!(
        "{}",
        node.shows(
            "kubectl get queue root.etl --no-headers | tr -s ' '",
            "Running 3 2"
        )
        .await?
    );
    node.shows(
        "kubectl get pods -l spark-role=executor -o yaml",
        "yarnq.io/user: alice",
    )
    .await?;
    node.shows("kubectl get pod sum", "Completed").await?;
    println!(
        "{}",
        node.shows(
            "kubectl logs sum | grep 'The sum'",
            "The sum is 333332833333500000"
        )
        .await?
    );

    let refusal = node
        .sh(&submit("large-driver", "--driver-memory 4g"))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("ExceedsMaxAllocation: this pod asks for"),
        "{refusal}"
    );

    node.sh(&submit("large-executors", "--executor-memory 4g"))
        .await?;
    println!(
        "{}",
        node.shows(
            "kubectl describe pod large-executors | grep yarnq | tail -n 1",
            "one of its workers was refused"
        )
        .await?
    );
    node.shows("kubectl logs large-executors", "ExceedsMaxAllocation")
        .await?;
    node.shows("kubectl get pod large-executors", "Error")
        .await
        .map(drop)
}
