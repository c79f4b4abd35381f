{{- /*
`helm template` prints hooks too, and this one, applied with the rest, would take the gates down. There `lookup` finds
nothing, so only a real install has it. With no replicas there is no image to run it from.
*/}}
{{- if and (gt (int .Values.replicaCount) 0) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-release-all") | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-release-all" | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, validatingadmissionpolicybindings]
    resourceNames: [yarnq]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-release-all" | nindent 2 }}
  annotations: {{ toJson $hook }}
{{ include "yarnq.binding" (list . "ClusterRole" "yarnq-release-all") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-release-all") | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: yarnq-release-all
      restartPolicy: Never
      {{- include "yarnq.pod" . | nindent 6 }}
      containers:
        - {{- include "yarnq.container" . | nindent 10 }}
          args: [release-all]
{{- end }}
