apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-tpp
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-tpp
