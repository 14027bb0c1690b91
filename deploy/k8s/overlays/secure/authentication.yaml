# KEDA reads the lag with the workers' own credentials.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: streamgom-kafka
spec:
  secretTargetRef:
    - {parameter: username, name: streamgom-secrets, key: STREAMGOM_KAFKA_USERNAME}
    - {parameter: password, name: streamgom-secrets, key: STREAMGOM_KAFKA_PASSWORD}
    - {parameter: ca, name: streamgom-authorities, key: kafka.crt}
