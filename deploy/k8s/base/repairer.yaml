apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgom-repairer
spec:
  replicas: 1 # one works at a time. Without [repair] in the config, it only waits.
  selector:
    matchLabels: {app.kubernetes.io/component: repairer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: repairer}
    spec:
      containers:
        - name: streamgom
          args: [serve, /etc/streamgom/streamgom.toml, --role, repairer, --listen, "$(POD_IP):9464"]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamgom-repairer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: repairer}
