# Both replicas serve the webhooks; one leads. 0 serves an operator that runs outside the cluster (see webhook.url).
replicaCount: 2

image:
  # No image is published yet: build deploy/Dockerfile, push it where your nodes can pull it, and name it here.
  repository: yarnq
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Warn of what would be refused or held, but let every pod run. For a first roll-out.
observeOnly: false

# A tracing filter, such as "info" or "yarnq=debug".
logLevel: info

webhook:
  # For an operator outside the cluster, such as https://127.0.0.1:9443. Default: the chart's Service.
  url: ""
  timeoutSeconds: 10

certificate:
  # How long each certificate that the operator issues is valid. It is replaced after two thirds of that.
  lifetime: 365d
  certManager:
    enabled: false
    # Default: a self-signed CA that the chart sets up.
    issuerRef: {}

priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 100m, memory: 128Mi}
nodeSelector: {}
tolerations: []
podAnnotations: {}

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for the selectors that pick them up.
  labels: {}

# The read-only web page and YARN's REST API. They show every pod's and user's name, so they listen on the pod's
# loopback only: reach them with `kubectl port-forward`.
ui:
  enabled: false
