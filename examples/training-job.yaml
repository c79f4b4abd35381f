# Two pods of 8 GPUs that start together or not at all, in a queue of teams.yaml.
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completions: 2
  parallelism: 2
  # Being preempted is not the Job's failure.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    metadata:
      labels: {yarnq.io/queue: training, yarnq.io/gang-size: "2"}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}
