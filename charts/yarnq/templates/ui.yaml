{{- if .Values.ui.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-ui") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq-ui" | nindent 2 }}
{{ include "yarnq.binding" (list . "ClusterRole" "yarnq-observer" "yarnq-ui") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-ui") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "yarnq.selector" "ui" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "yarnq.selector" "ui" | nindent 8 }}
    spec:
      serviceAccountName: yarnq-ui
      {{- include "yarnq.pod" . | nindent 6 }}
      containers:
        - {{- include "yarnq.container" . | nindent 10 }}
          args: [ui, --addr=127.0.0.1:8088]
{{- end }}
