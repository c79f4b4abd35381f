{{/*
One webhook. Takes `root`, `name`, `path` and `rules`, and optionally `managed` (true or false,
to match only such namespaces), `labels` (selector expressions), `when` (a CEL condition), `open` (fail open),
`guard` (fail closed even when only observing), `everywhere` (system namespaces too) and `mutating`.
*/}}
{{- define "yarnq.webhook" -}}
- name: {{ .name }}.yarnq.io
  admissionReviewVersions: [v1]
  {{- /* A refused worker gets an Event on its driver. */}}
  sideEffects: {{ has .path (list "validate-pod" "validate-worker") | ternary "NoneOnDryRun" "None" }}
  failurePolicy: {{ or .open (and .root.Values.observeOnly (not .guard)) | default false | ternary "Ignore" "Fail" }}
  timeoutSeconds: {{ .root.Values.webhook.timeoutSeconds }}
  {{- if .mutating }}
  reinvocationPolicy: IfNeeded
  {{- end }}
  clientConfig:
    {{- if .root.Values.webhook.url }}
    url: {{ .root.Values.webhook.url }}/{{ .path }}
    {{- else }}
    service: {name: yarnq, namespace: {{ .root.Release.Namespace | quote }}, path: /{{ .path }}, port: 443}
    {{- end }}
  rules:
    {{- range .rules }}
    - {{ merge (dict "apiVersions" (list "*") "scope" "Namespaced") . | toJson }}
    {{- end }}
  {{- if not .everywhere }}
  namespaceSelector:
    matchExpressions:
      - {{ include "yarnq.notSystem" .root }}
      {{- if hasKey . "managed" }}
      - {key: yarnq.io/managed, operator: {{ ternary "In" "NotIn" .managed }}, values: ["true"]}
      {{- end }}
  {{- end }}
  {{- with .labels }}
  objectSelector:
    matchExpressions: {{ toJson . }}
  {{- end }}
  {{- with .when }}
  matchConditions:
    - name: applies
      expression: {{ quote . }}
  {{- end }}
{{- end }}
