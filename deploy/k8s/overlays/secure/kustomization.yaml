# Files from a bucket to Cassandra, with TLS and passwords on every connection, KEDA's too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamgom
resources: [../../base, authentication.yaml]
images:
  - {name: streamgom, newName: streamgom, newTag: 0.1.0} # newName: where you pushed it
configMapGenerator:
  - {name: streamgom-config, behavior: replace, files: [streamgom.toml]}
patches:
  - target: {kind: ScaledObject}
    patch: |
      - {op: add, path: /spec/triggers/0/metadata/bootstrapServers, value: "kafka.kafka.svc:9093"}
      - {op: add, path: /spec/triggers/0/metadata/tls, value: enable}
      - {op: add, path: /spec/triggers/0/metadata/sasl, value: scram_sha512}
      - {op: add, path: /spec/triggers/0/authenticationRef, value: {name: streamgom-kafka}}
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: authorities, secret: {secretName: streamgom-authorities}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: authorities, mountPath: /etc/authorities, readOnly: true}
