# Generated from src/api. Do not edit.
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
