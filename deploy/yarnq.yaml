# Generated from charts/yarnq. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: yarnq-system
---
apiVersion: v1
kind: ResourceQuota
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
spec:
  hard:
    pods: '100'
  scopeSelector:
    matchExpressions:
    - operator: In
      scopeName: PriorityClass
      values:
      - system-cluster-critical
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: yarnq
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-tls
  namespace: yarnq-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-nodes
  namespace: yarnq-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: containerasks.yarnq.io
spec:
  group: yarnq.io
  names:
    categories:
    - yarnq
    kind: ContainerAsk
    plural: containerasks
    shortNames:
    - ask
    - asks
    singular: containerask
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.yarnq\.io/assigned-queue
      name: Queue
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.count
      name: Count
      type: integer
    - jsonPath: .status.granted
      name: Granted
      type: integer
    - jsonPath: .status.claimed
      name: Claimed
      type: integer
    - jsonPath: .status.conditions[0].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Holds room in a queue and on nodes for pods that are labelled yarnq.io/ask with its name.
        properties:
          spec:
            description: So many slots of one size. It cannot be changed.
            properties:
              count:
                default: 1
                description: How many slots.
                format: int32
                maximum: 5000.0
                minimum: 1.0
                type: integer
              holdFor:
                description: 'How long a slot may stand empty before it goes back. Default: 10m.'
                pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                type: string
              minCount:
                description: 'How many must be granted together. The rest follow one by one. Default: all.'
                format: int32
                minimum: 1.0
                type: integer
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels that the nodes must have.
                type: object
              priority:
                description: 'Its rank in its queue. Default: 0.'
                format: int32
                type: integer
              queue:
                description: 'The queue. Default: chosen as for a pod that names none.'
                type: string
              resources:
                additionalProperties:
                  maxLength: 40
                  maximum: 9.2e18
                  minimum: 0.0
                  pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                  x-kubernetes-preserve-unknown-fields: true
                description: The size of each slot.
                maxProperties: 64
                type: object
              tolerations:
                description: Taints that the nodes may have.
                items:
                  description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      type: string
                    operator:
                      description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                      type: string
                    tolerationSeconds:
                      description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                      type: string
                  type: object
                type: array
            required:
            - resources
            type: object
            x-kubernetes-validations:
            - message: spec cannot be changed; delete the ask and create another
              rule: self == oldSelf
            - message: spec.minCount may not be above spec.count
              rule: '!has(self.minCount) || self.minCount <= self.count'
          status:
            properties:
              claimed:
                default: 0
                description: Slots that have a pod.
                format: int32
                type: integer
              conditions:
                description: Granted, with the reason if it is waiting.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              granted:
                default: 0
                description: Slots that it holds, claimed or not.
                format: int32
                type: integer
              phase:
                default: Pending
                description: Pending, Granted, or Released once every slot has gone back.
                enum:
                - Pending
                - Granted
                - Released
                type: string
              released:
                default: 0
                description: Slots that have gone back.
                format: int32
                type: integer
              slots:
                default: []
                description: Where each slot is, and until when.
                items:
                  properties:
                    node:
                      description: Its node, unless a pool has yet to add it.
                      type: string
                    partition:
                      description: Its partition, unless that is the default one.
                      type: string
                    pod:
                      description: The pod that has claimed it.
                      type: string
                    until:
                      description: When it goes back, if it is empty.
                      format: date-time
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ContainerAsk
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: queues.yarnq.io
spec:
  group: yarnq.io
  names:
    categories:
    - yarnq
    kind: Queue
    plural: queues
    shortNames:
    - yq
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.runningPods
      name: Running
      type: integer
    - jsonPath: .status.waitingPods
      name: Waiting
      type: integer
    - jsonPath: .status.summary
      name: Used/Guaranteed/Ceiling
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A share of the cluster. Its name is its path, such as root.eng.ml, and pods run in the leaves.
        properties:
          spec:
            default: {}
            description: The queue's settings. All are optional.
            properties:
              administer:
                description: Who may submit, and move, reprioritise or kill the applications in it and below it.
                properties:
                  groups:
                    description: Anyone in one of these groups.
                    items:
                      type: string
                    type: array
                  namespaces:
                    description: Anyone, for pods in one of these namespaces.
                    items:
                      type: string
                    type: array
                  users:
                    description: User names, or "*" for everyone. A service account is system:serviceaccount:NAMESPACE:NAME.
                    items:
                      type: string
                    type: array
                type: object
              aliases:
                description: Other names that pods may use for it, such as YARN spellings that an object name cannot hold.
                items:
                  type: string
                maxItems: 64
                type: array
              apps:
                description: Limits on applications.
                properties:
                  maxDriverPercent:
                    description: 'The part of what the queue can reach that drivers may hold. Default: 50. Inherited.'
                    maximum: 100.0
                    minimum: 0.0
                    type: number
                  maxLifetime:
                    description: How long an application may run, such as 24h, before its pods are deleted. 0s is no limit. Inherited.
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                  maxPriority:
                    description: The highest priority that a pod may have. A higher one is refused. Inherited.
                    format: int32
                    type: integer
                  maxRunning:
                    description: How many applications may run at once, here and below. More wait.
                    format: int32
                    minimum: 0.0
                    type: integer
                  maxTotal:
                    description: How many applications may run or wait, here and below. More are refused.
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              autoCreate:
                description: Creates a child when a pod is placed in one that does not exist, and removes it when idle.
                properties:
                  maxQueues:
                    description: 'No child is created once the queue has this many. Default: 1000.'
                    format: int32
                    maximum: 20000.0
                    minimum: 0.0
                    type: integer
                  removeAfter:
                    description: 'How long a created child may be empty before it is removed. Default: 5m.'
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                  template:
                    description: The settings of each new child.
                    properties:
                      administer:
                        description: Who may submit, and move, reprioritise or kill the applications in it and below it.
                        properties:
                          groups:
                            description: Anyone in one of these groups.
                            items:
                              type: string
                            type: array
                          namespaces:
                            description: Anyone, for pods in one of these namespaces.
                            items:
                              type: string
                            type: array
                          users:
                            description: User names, or "*" for everyone. A service account is system:serviceaccount:NAMESPACE:NAME.
                            items:
                              type: string
                            type: array
                        type: object
                      apps:
                        description: Limits on applications.
                        properties:
                          maxDriverPercent:
                            description: 'The part of what the queue can reach that drivers may hold. Default: 50. Inherited.'
                            maximum: 100.0
                            minimum: 0.0
                            type: number
                          maxLifetime:
                            description: How long an application may run, such as 24h, before its pods are deleted. 0s is no limit. Inherited.
                            pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                            type: string
                          maxPriority:
                            description: The highest priority that a pod may have. A higher one is refused. Inherited.
                            format: int32
                            type: integer
                          maxRunning:
                            description: How many applications may run at once, here and below. More wait.
                            format: int32
                            minimum: 0.0
                            type: integer
                          maxTotal:
                            description: How many applications may run or wait, here and below. More are refused.
                            format: int32
                            minimum: 0.0
                            type: integer
                        type: object
                      capacity:
                        additionalProperties:
                          maxLength: 40
                          maximum: 9.2e18
                          minimum: 0.0
                          pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                          x-kubernetes-preserve-unknown-fields: true
                        allOf:
                        - properties:
                            default:
                              maximum: 0.0
                              pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w)$
                        description: 'The guarantee, per resource: a percentage (40%), a weight (3w) or a quantity (64Gi). The key `default` covers every resource that is not named; left out, it is 1w.'
                        maxProperties: 64
                        type: object
                      defaultPartition:
                        description: The partition for pods that name none. Inherited.
                        type: string
                      maxAllocation:
                        additionalProperties:
                          maxLength: 40
                          maximum: 9.2e18
                          minimum: 0.0
                          pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                          x-kubernetes-preserve-unknown-fields: true
                        description: The largest single pod, per resource. A resource that is left out is inherited from the parent.
                        maxProperties: 64
                        type: object
                      maxCapacity:
                        additionalProperties:
                          maxLength: 40
                          maximum: 9.2e18
                          minimum: 0.0
                          pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                          x-kubernetes-preserve-unknown-fields: true
                        allOf:
                        - properties:
                            default:
                              maximum: 0.0
                              pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%)$
                        description: 'The ceiling, per resource: a percentage of the parent''s ceiling, or a quantity. The key `default` covers every resource that is not named; left out, it is 100%.'
                        maxProperties: 64
                        type: object
                      nodeChoice:
                        description: 'Which node a pod gets: Pack, the fullest that fits, or Spread, the emptiest. Inherited. Default: pack all but the replicas of a service that needs no GPU.'
                        enum:
                        - Pack
                        - Spread
                        type: string
                      ordering:
                        description: 'The order of its applications: Fifo (the default), or Fair, which serves the smallest dominant share first. Inherited.'
                        enum:
                        - Fifo
                        - Fair
                        type: string
                      partitions:
                        additionalProperties:
                          properties:
                            capacity:
                              additionalProperties:
                                maxLength: 40
                                maximum: 9.2e18
                                minimum: 0.0
                                pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                                x-kubernetes-preserve-unknown-fields: true
                              allOf:
                              - properties:
                                  default:
                                    maximum: 0.0
                                    pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w)$
                              description: 'The guarantee, per resource: a percentage (40%), a weight (3w) or a quantity (64Gi). The key `default` covers every resource that is not named; left out, it is 1w.'
                              maxProperties: 64
                              type: object
                            maxCapacity:
                              additionalProperties:
                                maxLength: 40
                                maximum: 9.2e18
                                minimum: 0.0
                                pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                                x-kubernetes-preserve-unknown-fields: true
                              allOf:
                              - properties:
                                  default:
                                    maximum: 0.0
                                    pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%)$
                              description: 'The ceiling, per resource: a percentage of the parent''s ceiling, or a quantity. The key `default` covers every resource that is not named; left out, it is 100%.'
                              maxProperties: 64
                              type: object
                          type: object
                        description: The node partitions that it and its descendants may use besides the default one, and its share of each.
                        maxProperties: 64
                        type: object
                      preemption:
                        description: Taking borrowed room back. Each field is inherited.
                        properties:
                          after:
                            description: 'How long a pod waits before it may cause an eviction. Default: 15s.'
                            pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                            type: string
                          minRunTime:
                            description: 'How long this queue''s pods run before they may be evicted. Default: 1m.'
                            pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                            type: string
                          preemptible:
                            description: 'Whether this queue''s pods may be evicted. Default: true.'
                            type: boolean
                          reclaim:
                            description: 'Whether this queue''s waiting pods may cause evictions: Disabled (the default), Observe (Events only) or Enabled.'
                            enum:
                            - Disabled
                            - Observe
                            - Enabled
                            type: string
                        type: object
                      priority:
                        description: 'Among siblings on the same side of their guarantees, the higher is served first. Default: 0.'
                        format: int32
                        type: integer
                      state:
                        description: 'Stopped refuses new applications, here and below, and lets accepted ones finish. Default: Running.'
                        enum:
                        - Running
                        - Stopped
                        type: string
                      submit:
                        description: Closes the queue to all but those listed here or on an ancestor. With no list on its path it is open.
                        properties:
                          groups:
                            description: Anyone in one of these groups.
                            items:
                              type: string
                            type: array
                          namespaces:
                            description: Anyone, for pods in one of these namespaces.
                            items:
                              type: string
                            type: array
                          users:
                            description: User names, or "*" for everyone. A service account is system:serviceaccount:NAMESPACE:NAME.
                            items:
                              type: string
                            type: array
                        type: object
                      users:
                        description: Limits on each user.
                        properties:
                          limitFactor:
                            description: 'The most that one user may hold, as a multiple of the guarantee. Default: no limit. Inherited.'
                            maximum: 1000000.0
                            minimum: 1e-6
                            type: number
                          maxRunningApps:
                            description: How many applications one user may run at once, here and below. More wait.
                            format: int32
                            minimum: 0.0
                            type: integer
                          minimumPercent:
                            description: 'The part of the guarantee that a user gets before users are served smallest share first. Default: 100, which is first come, first served. Inherited.'
                            maximum: 100.0
                            minimum: 0.0
                            type: number
                          weights:
                            additionalProperties:
                              maximum: 1000000.0
                              minimum: 1e-6
                              type: number
                            description: Multiplies the limits of the users named. Inherited.
                            maxProperties: 10000
                            type: object
                        type: object
                    type: object
                type: object
              capacity:
                additionalProperties:
                  maxLength: 40
                  maximum: 9.2e18
                  minimum: 0.0
                  pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                  x-kubernetes-preserve-unknown-fields: true
                allOf:
                - properties:
                    default:
                      maximum: 0.0
                      pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w)$
                description: 'The guarantee, per resource: a percentage (40%), a weight (3w) or a quantity (64Gi). The key `default` covers every resource that is not named; left out, it is 1w.'
                maxProperties: 64
                type: object
              cluster:
                description: Settings for the whole cluster. Only root may have them.
                properties:
                  exempt:
                    description: Pods that yarnq leaves alone.
                    properties:
                      serviceAccounts:
                        description: Pods that run as one of these, written NAMESPACE/NAME.
                        items:
                          pattern: ^[^/:]+/[^/:]+$
                          type: string
                        type: array
                    type: object
                  forgetNodesAfter:
                    description: 'How long a node that left or shrank stays registered at its old size. Default: 1h.'
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                  growthTimeout:
                    description: 'How long a pool may take to add a node, and how long it then counts at its real size. Default: 15m.'
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                  nodeFit:
                    description: 'Ignore never refuses or holds a pod for want of a node. Default: Required, or Ignore where cluster-autoscaler or Karpenter is at work and no pool is declared.'
                    enum:
                    - Required
                    - Ignore
                    type: string
                  nodePools:
                    description: Pools that an autoscaler can grow. Pods are accepted and released for nodes that a pool could add.
                    items:
                      properties:
                        allocatable:
                          additionalProperties:
                            maxLength: 40
                            maximum: 9.2e18
                            minimum: 0.0
                            pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                            x-kubernetes-preserve-unknown-fields: true
                          description: What one node offers, until a real one has been seen.
                          maxProperties: 64
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: The labels of its nodes. A node that has them all belongs to it.
                          type: object
                        maxNodes:
                          description: The most nodes that it can have.
                          format: int32
                          maximum: 5000.0
                          minimum: 0.0
                          type: integer
                        name:
                          description: A name for messages.
                          type: string
                        taints:
                          description: The taints of its nodes.
                          items:
                            properties:
                              effect:
                                enum:
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                type: string
                              value:
                                type: string
                            required:
                            - effect
                            - key
                            type: object
                          type: array
                      required:
                      - maxNodes
                      - name
                      type: object
                    maxItems: 64
                    type: array
                  partitionLabel:
                    description: 'The node label whose value names a node''s partition. Default: yarnq.io/partition.'
                    type: string
                  partitions:
                    additionalProperties:
                      properties:
                        exclusive:
                          description: 'If false, pods of the default partition may borrow its idle room. Default: true.'
                          type: boolean
                      type: object
                    description: The partitions. A node with any other value, or none, is in the default partition.
                    maxProperties: 64
                    type: object
                  placementRules:
                    description: Rules that choose a pod's queue. The first that decides wins.
                    items:
                      properties:
                        create:
                          description: 'Whether it may give a queue that has yet to be auto-created. Default: true.'
                          type: boolean
                        match:
                          description: 'Which pods it applies to. Every field given must match. Default: all.'
                          properties:
                            apps:
                              description: Application names. One that ends in * matches by prefix.
                              items:
                                type: string
                              type: array
                            groups:
                              description: Anyone in one of these groups.
                              items:
                                type: string
                              type: array
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels that the pod must have.
                              type: object
                            namespaces:
                              description: Anyone, for pods in one of these namespaces.
                              items:
                                type: string
                              type: array
                            serviceAccounts:
                              description: The service account that the pod runs as, written NAMESPACE/NAME.
                              items:
                                type: string
                              type: array
                            users:
                              description: User names, or "*" for everyone. A service account is system:serviceaccount:NAMESPACE:NAME.
                              items:
                                type: string
                              type: array
                          type: object
                        otherwise:
                          description: 'What happens when it gives no queue that the user may submit to: Next (the default) or Reject.'
                          enum:
                          - Next
                          - Reject
                          type: string
                        override:
                          description: 'Whether it applies even to pods that name a queue. Default: false.'
                          type: boolean
                        queue:
                          description: The queue. It may hold {user}, {group}, {namespace}, {serviceAccount}, {app}, {label:KEY}, {specified} or {default}.
                          type: string
                      type: object
                    maxItems: 5000
                    type: array
                  proxyUsers:
                    description: Service accounts that are trusted to name the person on whose behalf they create pods.
                    items:
                      properties:
                        groupsFrom:
                          description: The annotation in which it lists their groups, separated by commas.
                          type: string
                        serviceAccount:
                          description: The proxy, written NAMESPACE/NAME.
                          pattern: ^[^/:]+/[^/:]+$
                          type: string
                        userFrom:
                          description: The annotation or label in which it names the person.
                          type: string
                      required:
                      - serviceAccount
                      - userFrom
                      type: object
                    type: array
                  unplacedTimeout:
                    description: 'How long a released pod may stay unbound before it gives up its node, or its gang gives up its room. Default: 1m.'
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                type: object
              defaultPartition:
                description: The partition for pods that name none. Inherited.
                type: string
              maxAllocation:
                additionalProperties:
                  maxLength: 40
                  maximum: 9.2e18
                  minimum: 0.0
                  pattern: ^(([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                  x-kubernetes-preserve-unknown-fields: true
                description: The largest single pod, per resource. A resource that is left out is inherited from the parent.
                maxProperties: 64
                type: object
              maxCapacity:
                additionalProperties:
                  maxLength: 40
                  maximum: 9.2e18
                  minimum: 0.0
                  pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                  x-kubernetes-preserve-unknown-fields: true
                allOf:
                - properties:
                    default:
                      maximum: 0.0
                      pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%)$
                description: 'The ceiling, per resource: a percentage of the parent''s ceiling, or a quantity. The key `default` covers every resource that is not named; left out, it is 100%.'
                maxProperties: 64
                type: object
              nodeChoice:
                description: 'Which node a pod gets: Pack, the fullest that fits, or Spread, the emptiest. Inherited. Default: pack all but the replicas of a service that needs no GPU.'
                enum:
                - Pack
                - Spread
                type: string
              ordering:
                description: 'The order of its applications: Fifo (the default), or Fair, which serves the smallest dominant share first. Inherited.'
                enum:
                - Fifo
                - Fair
                type: string
              partitions:
                additionalProperties:
                  properties:
                    capacity:
                      additionalProperties:
                        maxLength: 40
                        maximum: 9.2e18
                        minimum: 0.0
                        pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                        x-kubernetes-preserve-unknown-fields: true
                      allOf:
                      - properties:
                          default:
                            maximum: 0.0
                            pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|[0-9]{1,6}(\.[0-9]+)?w)$
                      description: 'The guarantee, per resource: a percentage (40%), a weight (3w) or a quantity (64Gi). The key `default` covers every resource that is not named; left out, it is 1w.'
                      maxProperties: 64
                      type: object
                    maxCapacity:
                      additionalProperties:
                        maxLength: 40
                        maximum: 9.2e18
                        minimum: 0.0
                        pattern: ^((100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%|([0-9]{1,19}(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]\+?(1[0-8]|[0-9]))?)$
                        x-kubernetes-preserve-unknown-fields: true
                      allOf:
                      - properties:
                          default:
                            maximum: 0.0
                            pattern: ^(0|(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%)$
                      description: 'The ceiling, per resource: a percentage of the parent''s ceiling, or a quantity. The key `default` covers every resource that is not named; left out, it is 100%.'
                      maxProperties: 64
                      type: object
                  type: object
                description: The node partitions that it and its descendants may use besides the default one, and its share of each.
                maxProperties: 64
                type: object
              preemption:
                description: Taking borrowed room back. Each field is inherited.
                properties:
                  after:
                    description: 'How long a pod waits before it may cause an eviction. Default: 15s.'
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                  minRunTime:
                    description: 'How long this queue''s pods run before they may be evicted. Default: 1m.'
                    pattern: ^([0-9]{1,9}(ms|[dhms]))+$
                    type: string
                  preemptible:
                    description: 'Whether this queue''s pods may be evicted. Default: true.'
                    type: boolean
                  reclaim:
                    description: 'Whether this queue''s waiting pods may cause evictions: Disabled (the default), Observe (Events only) or Enabled.'
                    enum:
                    - Disabled
                    - Observe
                    - Enabled
                    type: string
                type: object
              priority:
                description: 'Among siblings on the same side of their guarantees, the higher is served first. Default: 0.'
                format: int32
                type: integer
              state:
                description: 'Stopped refuses new applications, here and below, and lets accepted ones finish. Default: Running.'
                enum:
                - Running
                - Stopped
                type: string
              submit:
                description: Closes the queue to all but those listed here or on an ancestor. With no list on its path it is open.
                properties:
                  groups:
                    description: Anyone in one of these groups.
                    items:
                      type: string
                    type: array
                  namespaces:
                    description: Anyone, for pods in one of these namespaces.
                    items:
                      type: string
                    type: array
                  users:
                    description: User names, or "*" for everyone. A service account is system:serviceaccount:NAMESPACE:NAME.
                    items:
                      type: string
                    type: array
                type: object
              users:
                description: Limits on each user.
                properties:
                  limitFactor:
                    description: 'The most that one user may hold, as a multiple of the guarantee. Default: no limit. Inherited.'
                    maximum: 1000000.0
                    minimum: 1e-6
                    type: number
                  maxRunningApps:
                    description: How many applications one user may run at once, here and below. More wait.
                    format: int32
                    minimum: 0.0
                    type: integer
                  minimumPercent:
                    description: 'The part of the guarantee that a user gets before users are served smallest share first. Default: 100, which is first come, first served. Inherited.'
                    maximum: 100.0
                    minimum: 0.0
                    type: number
                  weights:
                    additionalProperties:
                      maximum: 1000000.0
                      minimum: 1e-6
                      type: number
                    description: Multiplies the limits of the users named. Inherited.
                    maxProperties: 10000
                    type: object
                type: object
            type: object
          status:
            description: The queue now, over all of its partitions.
            properties:
              ceiling:
                additionalProperties:
                  type: string
                default: {}
                description: The most that it may hold.
                type: object
              conditions:
                description: Ready, and anything that an administrator should know.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              guaranteed:
                additionalProperties:
                  type: string
                default: {}
                description: What it is sure of, out of what usable nodes offer.
                type: object
              maxAllocation:
                additionalProperties:
                  type: string
                default: {}
                description: The most of each resource that one pod may ask for.
                type: object
              partitions:
                additionalProperties:
                  properties:
                    ceiling:
                      additionalProperties:
                        type: string
                      default: {}
                      description: The most that it may hold.
                      type: object
                    guaranteed:
                      additionalProperties:
                        type: string
                      default: {}
                      description: What it is sure of, out of what usable nodes offer.
                      type: object
                    maxAllocation:
                      additionalProperties:
                        type: string
                      default: {}
                      description: The most of each resource that one pod may ask for.
                      type: object
                    pending:
                      additionalProperties:
                        type: string
                      default: {}
                      description: What its waiting pods and asks would be charged.
                      type: object
                    used:
                      additionalProperties:
                        type: string
                      default: {}
                      description: What its released pods and granted asks are charged.
                      type: object
                  type: object
                description: The same figures for each declared partition.
                type: object
              pending:
                additionalProperties:
                  type: string
                default: {}
                description: What its waiting pods and asks would be charged.
                type: object
              runningPods:
                description: Pods that hold room in it or below it.
                format: int64
                type: integer
              state:
                description: Running, Draining, Stopped, or `NotReady` while its pods are held.
                type: string
              summary:
                description: Use, guarantee and ceiling in one line.
                type: string
              used:
                additionalProperties:
                  type: string
                default: {}
                description: What its released pods and granted asks are charged.
                type: object
              waitingPods:
                description: Pods that wait in it or below it.
                format: int64
                type: integer
            type: object
        title: Queue
        type: object
        x-kubernetes-validations:
        - message: metadata.name is the queue's path, so it must be root or start with root. (as in root.eng.ml)
          rule: self.metadata.name == 'root' || self.metadata.name.startsWith('root.')
        - message: metadata.name may have at most 16 levels, each of at most 63 characters
          rule: self.metadata.name.matches('^[^.]{1,63}([.][^.]{1,63}){0,15}$')
        - message: spec.cluster may be set only on the queue named root
          rule: self.metadata.name == 'root' || !has(self.spec) || !has(self.spec.cluster)
    served: true
    storage: true
    subresources:
      status: {}
---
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-observer
rules:
- apiGroups:
  - yarnq.io
  resources:
  - queues
  - resourcetypes
  - containerasks
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  - nodes
  - namespaces
  - persistentvolumeclaims
  - persistentvolumes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  - resourceclaims
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaimtemplates
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - yarnq-nodes
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - yarnq
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - cluster-autoscaler-status
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - nodepools.karpenter.sh
  resources:
  - customresourcedefinitions
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
rules:
- apiGroups:
  - yarnq.io
  resources:
  - queues/status
  - resourcetypes/status
  - containerasks/status
  verbs:
  - patch
- apiGroups:
  - yarnq.io
  resources:
  - queues
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - pods
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - delete
- apiGroups:
  - ''
  resources:
  - pods/eviction
  - events
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - patch
- apiGroups:
  - batch
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - replicationcontrollers
  verbs:
  - get
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - yarnq
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: yarnq
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
  name: yarnq-view
rules:
- apiGroups:
  - yarnq.io
  resources:
  - queues
  - resourcetypes
  - containerasks
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: yarnq
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
  name: yarnq-edit
rules:
- apiGroups:
  - yarnq.io
  resources:
  - containerasks
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: yarnq
subjects:
- kind: ServiceAccount
  name: yarnq
  namespace: yarnq-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-reads
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: yarnq-observer
subjects:
- kind: ServiceAccount
  name: yarnq
  namespace: yarnq-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
rules:
- apiGroups:
  - ''
  resourceNames:
  - yarnq-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - ''
  resourceNames:
  - yarnq-external-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resourceNames:
  - yarnq-nodes
  resources:
  - configmaps
  verbs:
  - patch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - yarnq
  resources:
  - leases
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - yarnq-epoch
  resources:
  - roles
  verbs:
  - get
  - patch
- apiGroups:
  - yarnq.io
  resources:
  - epochs
  verbs:
  - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-epoch
  namespace: yarnq-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: yarnq
subjects:
- kind: ServiceAccount
  name: yarnq
  namespace: yarnq-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-epoch
  namespace: yarnq-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: yarnq-epoch
subjects:
- kind: ServiceAccount
  name: yarnq-epoch
  namespace: yarnq-system
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
spec:
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
  - name: http
    port: 8080
    targetPort: http
  selector:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: yarnq
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: yarnq
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: yarnq
    spec:
      containers:
      - args:
        - run
        - --namespace=yarnq-system
        - --webhook-addr=$(ADDRESS):9443
        - --http-addr=$(ADDRESS):8080
        - --shutdown-delay=5s
        - --certificate-lifetime=365d
        env:
        - name: YARNQ_LOG
          value: info
        - name: ADDRESS
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        image: yarnq:0.1.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 10
          timeoutSeconds: 5
        name: yarnq
        ports:
        - containerPort: 9443
          name: webhook
        - containerPort: 8080
          name: http
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
      priorityClassName: system-cluster-critical
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: yarnq
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: operator
            app.kubernetes.io/name: yarnq
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: operator
            app.kubernetes.io/name: yarnq
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations:
    yarnq.io/namespace: yarnq-system
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-pod
      port: 443
  failurePolicy: Fail
  name: labelled-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: Exists
    - key: pod-template-generation
      operator: DoesNotExist
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-pod
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '!(''system:nodes'' in request.userInfo.groups || request.userInfo.username == ''system:serviceaccount:kube-system:daemon-set-controller'' || (request.userInfo.username == ''system:kube-controller-manager'' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == ''DaemonSet''))) || (object.metadata.?annotations[?''yarnq.io/assigned-queue''].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''yarnq.io/admission''))'
    name: applies
  name: labelled-daemon-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: Exists
    - key: pod-template-generation
      operator: Exists
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-pod
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '!(''system:nodes'' in request.userInfo.groups || request.userInfo.username == ''system:serviceaccount:kube-system:daemon-set-controller'' || (request.userInfo.username == ''system:kube-controller-manager'' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == ''DaemonSet''))) || (object.metadata.?annotations[?''yarnq.io/assigned-queue''].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''yarnq.io/admission''))'
    name: applies
  name: namespace-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: In
      values:
      - 'true'
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: DoesNotExist
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-worker
      port: 443
  failurePolicy: Ignore
  name: spark-workers.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: DoesNotExist
    - key: spark-role
      operator: In
      values:
      - executor
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-worker
      port: 443
  failurePolicy: Ignore
  name: ray-workers.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: DoesNotExist
    - key: ray.io/node-type
      operator: In
      values:
      - worker
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-worker
      port: 443
  failurePolicy: Ignore
  name: flink-workers.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: DoesNotExist
    - key: component
      operator: In
      values:
      - taskmanager
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-workload
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '!(request.kind.kind == ''ReplicaSet'' && request.userInfo.username in [''system:serviceaccount:kube-system:deployment-controller'', ''system:kube-controller-manager'']) && (oldObject == null || [(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).?template.?metadata.?labels[?''yarnq.io/queue''], object.metadata.?annotations[?''yarnq.io/user''], object.metadata.?annotations[?''yarnq.io/groups'']] != [(has(oldObject.spec.jobTemplate) ? oldObject.spec.jobTemplate.spec : oldObject.spec).?template.?metadata.?labels[?''yarnq.io/queue''], oldObject.metadata.?annotations[?''yarnq.io/user''], oldObject.metadata.?annotations[?''yarnq.io/groups'']])'
    name: applies
  name: namespace-workloads.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: In
      values:
      - 'true'
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    - cronjobs
    scope: Namespaced
  - apiGroups:
    - apps
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    - replicasets
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - replicationcontrollers
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-workload
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '!(request.kind.kind == ''ReplicaSet'' && request.userInfo.username in [''system:serviceaccount:kube-system:deployment-controller'', ''system:kube-controller-manager'']) && (oldObject == null || [(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).?template.?metadata.?labels[?''yarnq.io/queue''], object.metadata.?annotations[?''yarnq.io/user''], object.metadata.?annotations[?''yarnq.io/groups'']] != [(has(oldObject.spec.jobTemplate) ? oldObject.spec.jobTemplate.spec : oldObject.spec).?template.?metadata.?labels[?''yarnq.io/queue''], oldObject.metadata.?annotations[?''yarnq.io/user''], oldObject.metadata.?annotations[?''yarnq.io/groups'']]) && (oldObject != null || [(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).?template.?metadata.?labels[?''yarnq.io/queue''], object.metadata.?annotations[?''yarnq.io/user''], object.metadata.?annotations[?''yarnq.io/groups'']].exists(part, part.hasValue()))'
    name: applies
  name: labelled-workloads.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    - cronjobs
    scope: Namespaced
  - apiGroups:
    - apps
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    - replicasets
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - replicationcontrollers
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /mutate-ask
      port: 443
  failurePolicy: Fail
  name: asks.yarnq.io
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - yarnq.io
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - containerasks
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    yarnq.io/namespace: yarnq-system
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-pod
      port: 443
  failurePolicy: Fail
  name: labelled-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: Exists
    - key: pod-template-generation
      operator: DoesNotExist
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-pod
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '!(''system:nodes'' in request.userInfo.groups || request.userInfo.username == ''system:serviceaccount:kube-system:daemon-set-controller'' || (request.userInfo.username == ''system:kube-controller-manager'' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == ''DaemonSet''))) || (object.metadata.?annotations[?''yarnq.io/assigned-queue''].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''yarnq.io/admission''))'
    name: applies
  name: labelled-daemon-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: Exists
    - key: pod-template-generation
      operator: Exists
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-pod
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '!(''system:nodes'' in request.userInfo.groups || request.userInfo.username == ''system:serviceaccount:kube-system:daemon-set-controller'' || (request.userInfo.username == ''system:kube-controller-manager'' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == ''DaemonSet''))) || (object.metadata.?annotations[?''yarnq.io/assigned-queue''].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''yarnq.io/admission''))'
    name: applies
  name: namespace-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: In
      values:
      - 'true'
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: DoesNotExist
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-worker
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: (object.metadata.?annotations[?'yarnq.io/assigned-queue'].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission'))
    name: applies
  name: marked-pods.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  objectSelector:
    matchExpressions:
    - key: yarnq.io/queue
      operator: DoesNotExist
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-resize
      port: 443
  failurePolicy: Fail
  name: namespace-resizes.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: In
      values:
      - 'true'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - pods/resize
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-resize
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: (object.metadata.?annotations[?'yarnq.io/assigned-queue'].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission')) || object.metadata.?labels[?'yarnq.io/queue'].hasValue()
    name: applies
  name: labelled-resizes.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - pods/resize
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-administration
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: '[''yarnq.io/assigned-queue'', ''yarnq.io/assigned-priority'', ''yarnq.io/killed''].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])'
    name: applies
  name: administration.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
  objectSelector:
    matchExpressions:
    - key: yarnq.io/administered
      operator: Exists
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - pods
    - pods/status
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-workload
      port: 443
  failurePolicy: Ignore
  matchConditions:
  - expression: '!(request.kind.kind == ''ReplicaSet'' && request.userInfo.username in [''system:serviceaccount:kube-system:deployment-controller'', ''system:kube-controller-manager'']) && (oldObject == null || (has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).?template != (has(oldObject.spec.jobTemplate) ? oldObject.spec.jobTemplate.spec : oldObject.spec).?template)'
    name: applies
  name: namespace-workloads.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: In
      values:
      - 'true'
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    - cronjobs
    scope: Namespaced
  - apiGroups:
    - apps
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    - replicasets
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - replicationcontrollers
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-workload
      port: 443
  failurePolicy: Ignore
  matchConditions:
  - expression: '(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).?template.?metadata.?labels[?''yarnq.io/queue''].hasValue() && !(request.kind.kind == ''ReplicaSet'' && request.userInfo.username in [''system:serviceaccount:kube-system:deployment-controller'', ''system:kube-controller-manager'']) && (oldObject == null || (has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).?template != (has(oldObject.spec.jobTemplate) ? oldObject.spec.jobTemplate.spec : oldObject.spec).?template)'
    name: applies
  name: labelled-workloads.yarnq.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - yarnq-system
    - key: yarnq.io/managed
      operator: NotIn
      values:
      - 'true'
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - jobs
    - cronjobs
    scope: Namespaced
  - apiGroups:
    - apps
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
    - replicasets
    - statefulsets
    scope: Namespaced
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - replicationcontrollers
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: yarnq
      namespace: yarnq-system
      path: /validate-ask
      port: 443
  failurePolicy: Fail
  name: asks.yarnq.io
  rules:
  - apiGroups:
    - yarnq.io
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - containerasks
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 10
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
  namespace: yarnq-system
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-daemon-sets
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - yarnq-system
      - key: yarnq.io/managed
        operator: In
        values:
        - 'true'
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - daemonsets
      scope: Namespaced
  validations:
  - expression: (oldObject != null && oldObject.spec.template == object.spec.template) || authorizer.group('yarnq.io').resource('queues').name('root').check('update').allowed()
    message: a DaemonSet's pods pass no queue, so in a managed namespace only those who may update queue root may set one up
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-grace-periods
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: |-
      !('system:nodes' in request.userInfo.groups) && (request.operation == 'CREATE'
        ? object.?deleteOptions.?gracePeriodSeconds.hasValue()
        : request.options.?gracePeriodSeconds.hasValue() && has(oldObject.spec.nodeName)
          && !(oldObject.status.phase in ['Succeeded', 'Failed']))
    name: cuts-short-or-draws-out
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - yarnq-system
      - key: yarnq.io/managed
        operator: In
        values:
        - 'true'
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - DELETE
      resources:
      - pods
      scope: Namespaced
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - pods/eviction
      scope: Namespaced
  validations:
  - expression: |-
      variables.problem == '' || authorizer.group('').resource('pods').subresource(request.?subResource.orValue(''))
        .check(request.operation.lowerAscii()).allowed()
    messageExpression: variables.problem
    reason: Forbidden
  variables:
  - expression: request.options.gracePeriodSeconds
    name: asked
  - expression: oldObject.metadata.?deletionGracePeriodSeconds.orValue(0)
    name: begun
  - expression: oldObject.spec.terminationGracePeriodSeconds
    name: own
  - expression: |-
      request.operation == 'CREATE' ? 'in a managed namespace, an eviction may not set a grace period; delete the pod instead' : variables.asked > 86400 && variables.asked > variables.own ? 'in a managed namespace, a grace period may be a day at most' : variables.begun > 60 && variables.asked < variables.begun ? 'this pod is already stopping, with a grace period of over a minute that its kubelet would not shorten; '
        + 'if its node is lost, ask someone who may delete pods in all namespaces'
      : variables.asked == 0 && variables.own > 60 ? 'this pod has a grace period of over a minute, so it could run on uncounted if deleted by force; '
        + 'use --now, or if its node is lost, ask someone who may delete pods in all namespaces'
      : ''
    name: problem
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: |-
      request.userInfo.username == 'system:serviceaccount:yarnq-system:yarnq' ? object.metadata.?annotations[?'yarnq.io/epoch'] != oldObject.metadata.?annotations[?'yarnq.io/epoch']
        && !authorizer.serviceAccount('yarnq-system', 'yarnq-epoch').group('yarnq.io').resource('epochs')
          .namespace('yarnq-system').name(object.metadata.annotations['yarnq.io/epoch']).check('use').allowed()
      : object.metadata.?annotations != oldObject.metadata.?annotations || object.metadata.?labels != oldObject.metadata.?labels
        || object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences
        || dyn(object).?spec.?schedulingGates != dyn(oldObject).?spec.?schedulingGates
    name: suspect
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - pods
      - pods/status
      scope: Namespaced
    - apiGroups:
      - yarnq.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - containerasks
      scope: Namespaced
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - UPDATE
      resourceNames:
      - yarnq-nodes
      resources:
      - configmaps
      scope: Namespaced
  validations:
  - expression: variables.problem == ''
    messageExpression: variables.problem
    reason: Forbidden
  variables:
  - expression: oldObject.metadata.?annotations.orValue({})
    name: old
  - expression: object.metadata.?annotations.orValue({})
    name: new
  - expression: oldObject.metadata.?labels.orValue({})
    name: oldLabels
  - expression: object.metadata.?labels.orValue({})
    name: newLabels
  - expression: 'request.kind.kind == ''Pod'' && ''yarnq.io/administered'' in variables.newLabels ? [''yarnq.io/assigned-queue'', ''yarnq.io/assigned-priority'', ''yarnq.io/killed''] : []'
    name: administrable
  - expression: |-
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'
        && !(owner in oldObject.metadata.?ownerReferences.orValue([])))
      && ('yarnq.io/queue' in variables.oldLabels || namespaceObject.metadata.?labels[?'yarnq.io/managed'].orValue('') == 'true') && !(request.userInfo.username in ['system:kube-controller-manager', 'system:serviceaccount:kube-system:daemon-set-controller',
        'system:serviceaccount:kube-system:generic-garbage-collector'])
    name: posesAsDaemon
  - expression: |-
      request.userInfo.username == 'system:serviceaccount:yarnq-system:yarnq' ? 'yarnq.io/epoch is not that of the current leader' : request.kind.kind == 'Pod'
          && dyn(oldObject).spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission')
          && !dyn(object).spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission')
      ? 'only yarnq may lift the gate yarnq.io/admission; in an emergency, run `yarnq release-all`' : [variables.oldLabels, variables.newLabels].exists(labels, labels.exists(key, key.startsWith('yarnq.io/')
          && key != 'yarnq.io/administered' && variables.oldLabels[?key] != variables.newLabels[?key]))
      ? 'labels that start with yarnq.io/ cannot be added, changed or removed after creation; see `yarnq move` and `yarnq priority`' : [variables.old, variables.new].exists(notes, notes.exists(key, key.startsWith('yarnq.io/')
          && !(key in variables.administrable) && variables.old[?key] != variables.new[?key]))
      ? 'annotations that start with yarnq.io/ are written only by yarnq' : variables.posesAsDaemon ? 'only the DaemonSet controller may make a DaemonSet the owner of a managed pod, which would take it out of its queue' : ''
    name: problem
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-daemon-sets
spec:
  policyName: yarnq-daemon-sets
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq-grace-periods
spec:
  policyName: yarnq-grace-periods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: yarnq
  name: yarnq
spec:
  policyName: yarnq
  validationActions:
  - Deny
