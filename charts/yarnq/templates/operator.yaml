apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "yarnq.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "yarnq.selector" "operator" | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: yarnq
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- include "yarnq.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "yarnq.selector" "operator" | nindent 14 }}
        {{- end }}
      containers:
        - {{- include "yarnq.container" . | nindent 10 }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --webhook-addr=$(ADDRESS):9443
            - --http-addr=$(ADDRESS):8080
            - --shutdown-delay=5s
            {{- if .Values.certificate.certManager.enabled }}
            - --external-certificate
            {{- else }}
            - --certificate-lifetime={{ .Values.certificate.lifetime }}
            {{- end }}
            {{- if .Values.observeOnly }}
            - --observe
            {{- end }}
          env:
            - {name: YARNQ_LOG, value: {{ .Values.logLevel | quote }}}
            - {name: ADDRESS, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
spec:
  selector:
    {{- include "yarnq.selector" "operator" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: http, port: 8080, targetPort: http}
{{- if gt (int .Values.replicaCount) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "yarnq.selector" "operator" | nindent 6 }}
{{- end }}
{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") }}
---
# Some clusters, GKE's among them, allow the system priority classes only in a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "yarnq.metadata" (list . "yarnq") | nindent 2 }}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
