# Generated from src/api. Do not edit.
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
