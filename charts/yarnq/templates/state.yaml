# These are empty here and filled by the operator, so that rendering the chart again changes nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-nodes") | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-epoch") | nindent 2 }}
---
# No such account exists. The admission policy asks in its name whether a release's epoch is the current one.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-epoch") | nindent 2 }}
{{ include "yarnq.binding" (list . "Role" "yarnq-epoch") }}
{{- if not .Values.certificate.certManager.enabled }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-tls") | nindent 2 }}
{{- end }}
