{{- /*
Guards our marks on pods and asks with no webhook call, and fences off a deposed leader. It is one policy because
the API server converts the object anew for each.
*/}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status], scope: Namespaced}
      - {apiGroups: [yarnq.io], apiVersions: ["*"], operations: [UPDATE], resources: [containerasks], scope: Namespaced}
      # A new leader tries its epoch on this, to learn when the fence is up.
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [yarnq-nodes], scope: Namespaced}
  # Most updates stop here, for which the API server converts the object once and not three times.
  matchConditions:
    - name: suspect
      expression: >-
        request.userInfo.username == '{{ include "yarnq.user" . }}'
        ? object.metadata.?annotations[?'yarnq.io/epoch'] != oldObject.metadata.?annotations[?'yarnq.io/epoch']
          && !authorizer.serviceAccount('{{ .Release.Namespace }}', 'yarnq-epoch').group('yarnq.io').resource('epochs')
            .namespace('{{ .Release.Namespace }}').name(object.metadata.annotations['yarnq.io/epoch']).check('use').allowed()
        : object.metadata.?annotations != oldObject.metadata.?annotations || object.metadata.?labels != oldObject.metadata.?labels
          || object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences
          || dyn(object).?spec.?schedulingGates != dyn(oldObject).?spec.?schedulingGates
  variables:
    - name: old
      expression: oldObject.metadata.?annotations.orValue({})
    - name: new
      expression: object.metadata.?annotations.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    - name: administrable
      expression: >-
        request.kind.kind == 'Pod' && 'yarnq.io/administered' in variables.newLabels
        ? ['yarnq.io/assigned-queue', 'yarnq.io/assigned-priority', 'yarnq.io/killed'] : []
    # A pod that was there before yarnq has no stamp, so only its owner says whether it belongs to its node.
    - name: posesAsDaemon
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'
          && !(owner in oldObject.metadata.?ownerReferences.orValue([])))
        && ('yarnq.io/queue' in variables.oldLabels || namespaceObject.metadata.?labels[?'yarnq.io/managed'].orValue('') == 'true')
        && !(request.userInfo.username in ['system:kube-controller-manager', 'system:serviceaccount:kube-system:daemon-set-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
    - name: problem
      expression: >-
        request.userInfo.username == '{{ include "yarnq.user" . }}'
        ? 'yarnq.io/epoch is not that of the current leader'
        : request.kind.kind == 'Pod'
            && dyn(oldObject).spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission')
            && !dyn(object).spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission')
        ? 'only yarnq may lift the gate yarnq.io/admission; in an emergency, run `yarnq release-all`'
        : [variables.oldLabels, variables.newLabels].exists(labels, labels.exists(key, key.startsWith('yarnq.io/')
            && key != 'yarnq.io/administered' && variables.oldLabels[?key] != variables.newLabels[?key]))
        ? 'labels that start with yarnq.io/ cannot be added, changed or removed after creation; see `yarnq move` and `yarnq priority`'
        : [variables.old, variables.new].exists(notes, notes.exists(key, key.startsWith('yarnq.io/')
            && !(key in variables.administrable) && variables.old[?key] != variables.new[?key]))
        ? 'annotations that start with yarnq.io/ are written only by yarnq'
        : variables.posesAsDaemon
        ? 'only the DaemonSet controller may make a DaemonSet the owner of a managed pod, which would take it out of its queue'
        : ''
  validations:
    - expression: variables.problem == ''
      messageExpression: variables.problem
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq" | nindent 2 }}
spec:
  policyName: yarnq
  validationActions: [{{ ternary "Warn" "Deny" .Values.observeOnly }}]
