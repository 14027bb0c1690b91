apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgom-replayer
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: replayer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: replayer}
    spec:
      containers:
        - name: streamgom
          args: [serve, /etc/streamgom/streamgom.toml, --role, replayer, --listen, "$(POD_IP):9464"]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamgom-replayer
spec:
  scaleTargetRef: {name: streamgom-replayer}
  minReplicaCount: 0
  maxReplicaCount: 8 # the input topic's partitions: one task at a time writes each
  pollingInterval: 15
  cooldownPeriod: 120
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Kubernetes cannot tell a busy replayer from an idle one, so it waits before it removes any.
        scaleDown:
          stabilizationWindowSeconds: 300
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        topic: streamgom-tasks
        consumerGroup: streamgom-replayers
        offsetResetPolicy: earliest
        lagThreshold: "1" # unfinished tasks for each replica
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamgom-replayer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: replayer}
