apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: anomaly-monitor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: anomaly-monitor
