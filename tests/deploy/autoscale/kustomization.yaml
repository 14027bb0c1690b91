# The files overlay, shrunk to fit one small machine and a few minutes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../deploy/k8s/overlays/files]
patches:
  - target: {kind: ScaledObject}
    patch: |
      - {op: add, path: /spec/maxReplicaCount, value: 4}
      - op: add
        path: /spec/advanced/horizontalPodAutoscalerConfig/behavior
        value: {scaleDown: {stabilizationWindowSeconds: 30}}
  - target: {kind: ScaledObject, name: streamgom-replayer}
    patch: |
      - {op: add, path: /spec/pollingInterval, value: 2}
      - {op: add, path: /spec/cooldownPeriod, value: 15}
  - target: {kind: ScaledObject, name: streamgom-consumer}
    patch: |
      - {op: add, path: /spec/triggers/0/metadata/lagThreshold, value: "100000"}
  - target: {kind: ScaledObject, name: streamgom-reducer}
    patch: |
      - {op: add, path: /spec/triggers/0/metadata/lagThreshold, value: "16"}
