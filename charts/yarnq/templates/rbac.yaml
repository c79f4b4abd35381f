apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
---
# Everything that `yarnq queues`, `why` and `ui` read. Bind it to whoever should see the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-observer" | nindent 2 }}
rules:
  - {apiGroups: [yarnq.io], resources: [queues, resourcetypes, containerasks], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [yarnq-nodes], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [yarnq], verbs: [get]}
  # Signs of an autoscaler.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [nodepools.karpenter.sh], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq" | nindent 2 }}
rules:
  - {apiGroups: [yarnq.io], resources: [queues/status, resourcetypes/status, containerasks/status], verbs: [patch]}
  # Auto-created queues.
  - {apiGroups: [yarnq.io], resources: [queues], verbs: [create, update, delete]}
  # Naming a pod's node, and lifting its gate.
  - {apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}
  # Ending an application that is killed or past its lifetime; preempting, and retrying a stranded gang.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [patch]}
  # The submitter of a controller's pod is recorded on its owner.
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [yarnq]
    verbs: [get, list, watch{{ if not .Values.certificate.certManager.enabled }}, patch{{ end }}]
{{- range list "yarnq" "yarnq-observer" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "yarnq.clusterMetadata" (eq . "yarnq" | ternary "yarnq" "yarnq-reads") | nindent 2 }}
{{ include "yarnq.binding" (list $ "ClusterRole" . "yarnq") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [yarnq-tls], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [yarnq-external-tls], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [yarnq-nodes], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [yarnq], verbs: [get, update, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # The leader names its epoch in that Role, and may grant only what it has.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [yarnq-epoch], verbs: [get, patch]}
  - {apiGroups: [yarnq.io], resources: [epochs], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
{{ include "yarnq.binding" (list . "Role" "yarnq") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-view" | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [yarnq.io], resources: [queues, resourcetypes, containerasks], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-edit" | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [yarnq.io], resources: [containerasks], verbs: [create, update, patch, delete, deletecollection]}
