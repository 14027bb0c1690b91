apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgom-controller
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/component: controller}
    spec:
      containers:
        - name: streamgom
          args: [serve, /etc/streamgom/streamgom.toml, --role, controller, --listen, "$(POD_IP):9464"]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamgom-controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: controller}
