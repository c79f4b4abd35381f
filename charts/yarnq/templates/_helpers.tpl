{{/* Names are fixed: a cluster has one yarnq, and the operator finds its objects by name. */}}
{{- define "yarnq.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace }}
labels:
  app.kubernetes.io/name: yarnq
{{- end }}

{{- define "yarnq.clusterMetadata" -}}
name: {{ . }}
labels:
  app.kubernetes.io/name: yarnq
{{- end }}

{{- define "yarnq.selector" -}}
app.kubernetes.io/name: yarnq
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "yarnq.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:yarnq
{{- end }}

{{- define "yarnq.notSystem" -}}
{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
{{- end }}

{{/* All of a policy's matchConstraints but its rules. */}}
{{- define "yarnq.inManagedNamespaces" -}}
matchPolicy: Equivalent
objectSelector: {}
namespaceSelector:
  matchExpressions:
    - {{ include "yarnq.notSystem" . }}
    - {key: yarnq.io/managed, operator: In, values: ["true"]}
{{- end }}

{{- define "yarnq.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "yarnq.container" -}}
name: yarnq
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Binds a role to one of our service accounts. Takes the root, the role's kind and the name that they share. */}}
{{- define "yarnq.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: {{ last . }}, namespace: {{ (index . 0).Release.Namespace | quote }}}
{{- end }}
