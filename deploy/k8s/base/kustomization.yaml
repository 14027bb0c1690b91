apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamgom
labels:
  - pairs: {app.kubernetes.io/name: streamgom}
    includeSelectors: true
resources:
  - namespace.yaml
  - network-policy.yaml
  - consumer.yaml
  - reducer.yaml
  - repairer.yaml
  - replayer.yaml
  - controller.yaml
patches:
  - path: pod.yaml
    target: {kind: Deployment}
# The name gets a hash of the content, so a change of config restarts the pods.
configMapGenerator:
  - name: streamgom-config
    files: [streamgom.toml]
