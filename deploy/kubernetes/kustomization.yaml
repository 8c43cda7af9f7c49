apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: stream-tpp
    newName: stream-tpp # where you pushed the image
    newTag: 0.1.0
configMapGenerator:
  - name: stream-tpp
    literals:
      - SOURCE=kafka://kafka:9093/trades
      - STREAM_TPP_GROUP=stream-tpp
      - STREAM_TPP_KEY=symbol
      - STREAM_TPP_MARK=side
      - STREAM_TPP_SECURITY_PROTOCOL=SASL_SSL
      - STREAM_TPP_SASL_MECHANISM=SCRAM-SHA-512
