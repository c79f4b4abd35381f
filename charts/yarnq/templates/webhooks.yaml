{{- /*
The API server converts the whole object for every webhook that has a condition and passes its selectors, so
selectors do the sorting wherever they can, and an ordinary labelled pod meets no condition at all.
*/}}
{{- $create := list "CREATE" }}
{{- $pods := list (dict "apiGroups" (list "") "resources" (list "pods") "operations" $create) }}
{{- $asks := list (dict "apiGroups" (list "yarnq.io") "resources" (list "containerasks") "operations" $create) }}
{{- $write := list "CREATE" "UPDATE" }}
{{- $workloads := list
      (dict "apiGroups" (list "batch") "resources" (list "jobs" "cronjobs") "operations" $write)
      (dict "apiGroups" (list "apps") "resources" (list "deployments" "replicasets" "statefulsets") "operations" $write)
      (dict "apiGroups" (list "") "resources" (list "replicationcontrollers") "operations" $write) }}

{{- $labelled := dict "key" "yarnq.io/queue" "operator" "Exists" }}
{{- $unlabelled := dict "key" "yarnq.io/queue" "operator" "DoesNotExist" }}
{{- /* The DaemonSet controller puts this label on all of its pods. */}}
{{- $daemonLike := dict "key" "pod-template-generation" "operator" "Exists" }}
{{- $notDaemonLike := dict "key" "pod-template-generation" "operator" "DoesNotExist" }}

{{- $marked := "(object.metadata.?annotations[?'yarnq.io/assigned-queue'].hasValue() || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'yarnq.io/admission'))" }}
{{- $fromNode := "('system:nodes' in request.userInfo.groups || request.userInfo.username == 'system:serviceaccount:kube-system:daemon-set-controller' || (request.userInfo.username == 'system:kube-controller-manager' && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')))" }}
{{- $notOfNode := printf "!%s || %s" $fromNode $marked }}
{{- $managedPods := list
      (dict "name" "labelled-pods" "labels" (list $labelled $notDaemonLike))
      (dict "name" "labelled-daemon-pods" "labels" (list $labelled $daemonLike) "when" $notOfNode)
      (dict "name" "namespace-pods" "labels" (list $unlabelled) "managed" true "when" $notOfNode) }}

{{- /* A ReplicaSet gets its submitter from its Deployment, whose annotations the controller copies. */}}
{{- $notCopied := "!(request.kind.kind == 'ReplicaSet' && request.userInfo.username in ['system:serviceaccount:kube-system:deployment-controller', 'system:kube-controller-manager'])" }}
{{- $template := "(has(OBJECT.spec.jobTemplate) ? OBJECT.spec.jobTemplate.spec : OBJECT.spec).?template" }}
{{- $queue := printf "%s.?metadata.?labels[?'yarnq.io/queue']" $template }}
{{- $record := printf "[%s, OBJECT.metadata.?annotations[?'yarnq.io/user'], OBJECT.metadata.?annotations[?'yarnq.io/groups']]" $queue }}
{{- $recordChanges := printf "%s && (oldObject == null || %s != %s)" $notCopied (replace "OBJECT" "object" $record) (replace "OBJECT" "oldObject" $record) }}
{{- $templateChanges := printf "%s && (oldObject == null || %s != %s)" $notCopied (replace "OBJECT" "object" $template) (replace "OBJECT" "oldObject" $template) }}
{{- $namesQueue := printf "%s.hasValue()" (replace "OBJECT" "object" $queue) }}
{{- $hasRecord := printf "(%s || %s.exists(part, part.hasValue()))" "oldObject != null" (replace "OBJECT" "object" $record) }}

{{- $mutating := list }}
{{- $validating := list }}
{{- range $managedPods }}
{{- $mutating = append $mutating (merge (dict "path" "mutate-pod" "rules" $pods) .) }}
{{- $validating = append $validating (merge (dict "path" "validate-pod" "rules" $pods) .) }}
{{- end }}
{{- range list (list "spark" "spark-role" "executor") (list "ray" "ray.io/node-type" "worker") (list "flink" "component" "taskmanager") }}
{{- $worker := dict "key" (index . 1) "operator" "In" "values" (list (index . 2)) }}
{{- $mutating = append $mutating (dict "name" (printf "%s-workers" (first .)) "path" "mutate-worker" "rules" $pods "managed" false "labels" (list $unlabelled $worker) "open" true) }}
{{- end }}
{{- $mutating = concat $mutating (list
      (dict "name" "namespace-workloads" "path" "mutate-workload" "rules" $workloads "managed" true "when" $recordChanges)
      (dict "name" "labelled-workloads" "path" "mutate-workload" "rules" $workloads "managed" false "when" (printf "%s && %s" $recordChanges $hasRecord))
      (dict "name" "asks" "path" "mutate-ask" "rules" $asks "everywhere" true)) }}

{{- $resize := list (dict "apiGroups" (list "") "resources" (list "pods/resize") "operations" (list "UPDATE")) }}
{{- $update := list (dict "apiGroups" (list "") "resources" (list "pods" "pods/status") "operations" (list "UPDATE")) }}
{{- $administered := "['yarnq.io/assigned-queue', 'yarnq.io/assigned-priority', 'yarnq.io/killed'].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])" }}
{{- $validating = concat $validating (list
      (dict "name" "marked-pods" "path" "validate-worker" "rules" $pods "managed" false "labels" (list $unlabelled) "when" $marked)
      (dict "name" "namespace-resizes" "path" "validate-resize" "rules" $resize "managed" true)
      (dict "name" "labelled-resizes" "path" "validate-resize" "rules" $resize "managed" false "when" (printf "%s || object.metadata.?labels[?'yarnq.io/queue'].hasValue()" $marked))
      (dict "name" "administration" "path" "validate-administration" "rules" $update "guard" true "labels" (list (dict "key" "yarnq.io/administered" "operator" "Exists")) "when" $administered)
      (dict "name" "namespace-workloads" "path" "validate-workload" "rules" $workloads "managed" true "open" true "when" $templateChanges)
      (dict "name" "labelled-workloads" "path" "validate-workload" "rules" $workloads "managed" false "open" true "when" (printf "%s && %s" $namesQueue $templateChanges))
      (dict "name" "asks" "path" "validate-ask" "rules" $asks "everywhere" true)) }}

{{- range $kind, $hooks := dict "Mutating" $mutating "Validating" $validating }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  {{- include "yarnq.clusterMetadata" "yarnq" | nindent 2 }}
  annotations:
    yarnq.io/namespace: {{ $.Release.Namespace | quote }}
    {{- if $.Values.certificate.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/yarnq
    {{- end }}
webhooks:
  {{- range $hooks }}
  {{- include "yarnq.webhook" (set (set (deepCopy .) "root" $) "mutating" (eq $kind "Mutating")) | nindent 2 }}
  {{- end }}
{{- end }}
