apiVersion: v2
name: yarnq
description: YARN's queues for Kubernetes
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [queue, scheduler, yarn, spark, gpu]
