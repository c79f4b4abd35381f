# The queues of the sandbox's tour.
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.ml}
spec:
  capacity: {default: 40%, nvidia.com/gpu: 4}
  maxCapacity: {nvidia.com/gpu: 6}
  maxAllocation: {nvidia.com/gpu: 4}
---
apiVersion: yarnq.io/v1alpha1
kind: Queue
metadata: {name: root.default}
