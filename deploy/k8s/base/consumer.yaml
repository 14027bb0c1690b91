apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgom-consumer
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: consumer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: consumer}
    spec:
      containers:
        - name: streamgom
          args: [serve, /etc/streamgom/streamgom.toml, --role, consumer, --listen, "$(POD_IP):9464"]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamgom-consumer
spec:
  scaleTargetRef: {name: streamgom-consumer}
  minReplicaCount: 1
  maxReplicaCount: 8 # the input topic's partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Every step makes the whole group rebalance, so steps are few.
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 4, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Percent, value: 50, periodSeconds: 300}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        topic: streamgom-input
        consumerGroup: streamgom-consumers
        offsetResetPolicy: earliest
        lagThreshold: "1000000" # records for each replica
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamgom-consumer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: consumer}
