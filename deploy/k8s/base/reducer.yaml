apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgom-reducer
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: reducer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: reducer}
    spec:
      containers:
        - name: streamgom
          args: [serve, /etc/streamgom/streamgom.toml, --role, reducer, --listen, "$(POD_IP):9464"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamgom-reducer
spec:
  scaleTargetRef: {name: streamgom-reducer}
  minReplicaCount: 1 # with none, no session would close when traffic stops
  maxReplicaCount: 8 # service.reducers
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
        topic: streamgom-shuffle
        consumerGroup: streamgom-reducers
        offsetResetPolicy: earliest
        # Segments for each replica. A reducer commits only at a checkpoint, so one that keeps up
        # still shows up to 4 x partitions x reducers x the seconds between checkpoints.
        lagThreshold: "5000"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamgom-reducer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: reducer}
