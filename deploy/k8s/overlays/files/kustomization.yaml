# Log files dropped into a bucket become Parquet in another.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamgom
resources: [../../base]
images:
  - {name: streamgom, newName: streamgom, newTag: 0.1.0} # newName: where you pushed it
configMapGenerator:
  - {name: streamgom-config, behavior: replace, files: [streamgom.toml]}
patches:
  - target: {kind: ScaledObject}
    patch: |
      - {op: add, path: /spec/triggers/0/metadata/bootstrapServers, value: "kafka.kafka.svc:9092"}
