groups:
  - name: yarnq
    rules:
      - alert: YarnqNoLeader
        expr: (sum(yarnq_leader) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No yarnq replica leads, so no waiting pod is released."}
      - alert: YarnqWritesFailing
        expr: sum(rate(yarnq_write_failures_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "yarnq cannot lift gates or write status. See its log."}
      - alert: YarnqWebhookSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(yarnq_webhook_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "yarnq's webhooks are slowing the creation of pods."}
      - alert: YarnqQueueNotReady
        expr: yarnq_queue_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Queue {{ $labels.queue }} is invalid or has no parent, and holds its pods."}
      - alert: YarnqQueueStarved
        expr: >-
          yarnq_queue_pending{resource!="pods"} > 0
          and yarnq_queue_used + yarnq_queue_pending <= yarnq_queue_guaranteed
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Queue {{ $labels.queue }} has waited 30 minutes for {{ $labels.resource }} within its guarantee."}
      - alert: YarnqPodsUnplaced
        expr: sum(increase(yarnq_notices_total{reason="Unplaced"}[15m])) > 0
        labels: {severity: info}
        annotations: {summary: "kube-scheduler cannot place pods that yarnq released. See their Events."}
