{{- with .Values.certificate.certManager }}
{{- if .enabled }}
{{- if not .issuerRef }}
# A CA of its own, since a self-signed serving certificate would be trusted and served at different moments.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "yarnq.metadata" (list $ "yarnq-bootstrap") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "yarnq.metadata" (list $ "yarnq-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: yarnq-ca
  secretName: yarnq-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: yarnq-bootstrap}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "yarnq.metadata" (list $ "yarnq") | nindent 2 }}
spec:
  ca: {secretName: yarnq-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "yarnq.metadata" (list $ "yarnq") | nindent 2 }}
spec:
  secretName: yarnq-external-tls
  dnsNames: [yarnq.{{ $.Release.Namespace }}.svc]
  issuerRef: {{ .issuerRef | default (dict "name" "yarnq") | toJson }}
{{- end }}
{{- end }}
