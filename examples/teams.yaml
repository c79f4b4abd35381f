# Three teams on CPU nodes, and A100 nodes labelled yarnq.io/partition=a100. To see what each would get:
#   yarnq check -f examples/teams.yaml --nodes 3xcpu=64,memory=256Gi \
#     --nodes 2xcpu=96,memory=1Ti,nvidia.com/gpu=8,label:yarnq.io/partition=a100
apiVersion: yarnq.io/v1alpha1
kind: ResourceType
metadata: {name: gpu}
spec: {resource: nvidia.com/gpu, aliases: [yarn.io/gpu]}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root}
spec:
  administer: {groups: [platform]}
  preemption: {reclaim: Enabled, after: 1m, minRunTime: 10m}
  cluster:
    partitions: {a100: {exclusive: true}}
    placementRules:
      - {match: {namespaces: [airflow]}, queue: root.analytics.etl, override: true}
      - {queue: "root.users.{user}"}
    proxyUsers: [{serviceAccount: hub/hub, userFrom: hub.jupyter.org/username}]
    exempt: {serviceAccounts: [airflow/airflow-scheduler]}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.eng}
spec:
  capacity: {default: 40%}
  submit: {groups: [eng]}
  administer: {groups: [eng-leads]}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.eng.training}
spec:
  partitions: {a100: {capacity: {default: 75%}}}
  users: {minimumPercent: 25}
  apps: {maxLifetime: 7d}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.eng.serving}
spec:
  partitions: {a100: {capacity: {default: 25%}, maxCapacity: {default: 25%}}}
  maxAllocation: {nvidia.com/gpu: 1}
  priority: 1
  preemption: {preemptible: false}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.analytics}
spec:
  capacity: {default: 50%}
  maxAllocation: {cpu: 16, memory: 64Gi}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.analytics.etl}
spec:
  capacity: {default: 3w}
  submit: {namespaces: [airflow]}
  apps: {maxRunning: 20, maxDriverPercent: 20}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.analytics.adhoc}
spec:
  maxCapacity: {default: 50%}
  ordering: Fair
  users: {minimumPercent: 20, limitFactor: 2, maxRunningApps: 3}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.users}
spec:
  capacity: {default: 10%}
  maxCapacity: {default: 30%}
  autoCreate:
    template: {maxCapacity: {cpu: 16, memory: 64Gi}, apps: {maxLifetime: 12h}}
