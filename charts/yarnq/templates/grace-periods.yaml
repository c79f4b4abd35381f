{{- /*
A kubelet that has begun to stop a container, for a deletion, a deadline or a failed probe, keeps to that grace period.
If the pod is deleted by force meanwhile, the container runs on, with no object left to charge. The webhook
holds the grace periods of a pod's probes to its own.
*/}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-grace-periods" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "yarnq.inManagedNamespaces" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction], scope: Namespaced}
  matchConditions:
    # The API server fills in a deletion's grace period before it asks.
    - name: cuts-short-or-draws-out
      expression: >-
        !('system:nodes' in request.userInfo.groups) && (request.operation == 'CREATE'
          ? object.?deleteOptions.?gracePeriodSeconds.hasValue()
          : request.options.?gracePeriodSeconds.hasValue() && has(oldObject.spec.nodeName)
            && !(oldObject.status.phase in ['Succeeded', 'Failed']))
  variables:
    - name: asked
      expression: request.options.gracePeriodSeconds
    - name: begun
      expression: oldObject.metadata.?deletionGracePeriodSeconds.orValue(0)
    - name: own
      expression: oldObject.spec.terminationGracePeriodSeconds
    # An eviction does not show its pod, so there is no telling what it would shorten.
    - name: problem
      expression: >-
        request.operation == 'CREATE'
        ? 'in a managed namespace, an eviction may not set a grace period; delete the pod instead'
        : variables.asked > 86400 && variables.asked > variables.own
        ? 'in a managed namespace, a grace period may be a day at most'
        : variables.begun > 60 && variables.asked < variables.begun
        ? 'this pod is already stopping, with a grace period of over a minute that its kubelet would not shorten; '
          + 'if its node is lost, ask someone who may delete pods in all namespaces'
        : variables.asked == 0 && variables.own > 60
        ? 'this pod has a grace period of over a minute, so it could run on uncounted if deleted by force; '
          + 'use --now, or if its node is lost, ask someone who may delete pods in all namespaces'
        : ''
  validations:
    - expression: >-
        variables.problem == '' || authorizer.group('').resource('pods').subresource(request.?subResource.orValue(''))
          .check(request.operation.lowerAscii()).allowed()
      messageExpression: variables.problem
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-grace-periods" | nindent 2 }}
spec:
  policyName: yarnq-grace-periods
  validationActions: [{{ ternary "Warn" "Deny" .Values.observeOnly }}]
