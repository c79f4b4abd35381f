# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: resourcetypes.yarnq.io
spec:
  group: yarnq.io
  names:
    categories:
    - yarnq
    kind: ResourceType
    plural: resourcetypes
    singular: resourcetype
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.resource
      name: Resource
      type: string
    - jsonPath: .status.total
      name: Total
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .status.largestNode
      name: Largest Node
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.problem
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Optional settings for a resource. Whatever a node advertises counts without one.
        properties:
          spec:
            description: Bounds, rounding and other names for one resource.
            properties:
              aliases:
                description: Other names for it. In a pod they are renamed to the resource, with a warning.
                items:
                  type: string
                maxItems: 16
                type: array
              devices:
                description: Counts devices from dynamic resource allocation (DRA) as this resource.
                properties:
                  className:
                    description: The `DeviceClass` that claims name.
                    type: string
                  driver:
                    description: The driver whose ResourceSlices list the devices.
                    type: string
                required:
                - className
                - driver
                type: object
              increment:
                description: Charges are rounded up to a multiple of this.
                maxLength: 40
                maximum: 9.2e18
                minimum: 0.0
                pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                x-kubernetes-preserve-unknown-fields: true
              maximumAllocation:
                description: The most that one pod may ask for, in any queue.
                maxLength: 40
                maximum: 9.2e18
                minimum: 0.0
                pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                x-kubernetes-preserve-unknown-fields: true
              minimumAllocation:
                description: The least that a queue is charged for a pod that asks for any.
                maxLength: 40
                maximum: 9.2e18
                minimum: 0.0
                pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                x-kubernetes-preserve-unknown-fields: true
              resource:
                description: The resource's Kubernetes name, such as nvidia.com/gpu.
                maxLength: 317
                pattern: ^([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9._-]*$
                type: string
            required:
            - resource
            type: object
          status:
            properties:
              largestNode:
                description: The most on one registered node.
                type: string
              nodes:
                description: How many registered nodes have it.
                format: int64
                type: integer
              problem:
                description: Why these settings are not in force, if they are not.
                type: string
              total:
                description: What usable nodes offer to queues.
                type: string
              used:
                description: What queues are charged.
                type: string
            type: object
        required:
        - spec
        title: ResourceType
        type: object
    served: true
    storage: true
    subresources:
      status: {}
