apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: streamgom
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: streamgom}
  policyTypes: [Ingress, Egress]
  # Workers never talk to each other. Only Prometheus comes in.
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9464}]
  # Add the ports of a schema registry or an Iceberg catalog, unless they are among these.
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}] # DNS
    - ports: [{port: 9092, endPort: 9098}] # Kafka
    - ports: [{port: 9042}, {port: 9142}] # Cassandra
    - ports: [{port: 443}, {port: 9000}] # S3
