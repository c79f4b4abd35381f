{{- /* A DaemonSet's pods belong to their nodes and pass no queue, yet the stock role `edit` can create one. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-daemon-sets" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "yarnq.inManagedNamespaces" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets], scope: Namespaced}
  validations:
    - expression: >-
        (oldObject != null && oldObject.spec.template == object.spec.template)
        || authorizer.group('yarnq.io').resource('queues').name('root').check('update').allowed()
      message: a DaemonSet's pods pass no queue, so in a managed namespace only those who may update queue root may set one up
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-daemon-sets" | nindent 2 }}
spec:
  policyName: yarnq-daemon-sets
  validationActions: [{{ ternary "Warn" "Deny" .Values.observeOnly }}]
