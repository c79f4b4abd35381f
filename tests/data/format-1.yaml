# Objects and marks as version 0.1.0 stores them. Never edit this: later versions must open it.
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root}
spec: {cluster: {partitions: {x: {exclusive: true}}}}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.a}
spec: {defaultPartition: x, partitions: {x: {capacity: {default: 1w}, maxCapacity: {cpu: 3}}}, submit: {groups: [eng]}}
---
apiVersion: yarnq.io/v1alpha1
kind: ResourceType
metadata: {name: cpu}
spec: {resource: cpu, increment: 1}
---
apiVersion: yarnq.io/v1alpha1
kind: ContainerAsk
metadata:
  name: k
  annotations: {yarnq.io/assigned-queue: root.a, yarnq.io/user: bob, yarnq.io/submitted: "2026-01-02T00:00:00Z"}
spec: {queue: a, resources: {cpu: 2}, count: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  annotations:
    yarnq.io/assigned-queue: root.a
    yarnq.io/assigned-app: etl
    yarnq.io/assigned-role: driver
    yarnq.io/assigned-priority: "7"
    yarnq.io/assigned-partition: x
    yarnq.io/user: alice
    yarnq.io/groups: '["eng"]'
    yarnq.io/submitted: "2026-01-01T00:00:00Z"
    yarnq.io/app-started: "2026-01-01T00:00:01Z"
    yarnq.io/epoch: "1"
spec:
  containers: [{name: main, image: none, resources: {requests: {cpu: 500m}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: executor
  annotations:
    yarnq.io/assigned-queue: root.a
    yarnq.io/assigned-app: etl
    yarnq.io/user: alice
    yarnq.io/groups: '["eng"]'
    yarnq.io/submitted: "2026-01-01T00:00:02.5Z"
spec:
  schedulingGates: [{name: yarnq.io/admission}]
  containers: [{name: main, image: none, resources: {requests: {cpu: 1}}}]
