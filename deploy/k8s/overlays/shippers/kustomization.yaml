# Log shippers write to a topic, and sessions go to Cassandra. No files, so no replay.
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
  - target: {kind: ScaledObject, name: streamgom-consumer}
    patch: |
      - {op: add, path: /spec/triggers/0/metadata/topic, value: access-log}
  - target: {name: streamgom-(replayer|controller)}
    patch: |
      $patch: delete
      kind: Any
      metadata: {name: any}
