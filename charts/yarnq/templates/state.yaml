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
{{- if not .Values.certificate.certManager.enabled }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "yarnq.metadata" (list . "yarnq-tls") | nindent 2 }}
{{- end }}
