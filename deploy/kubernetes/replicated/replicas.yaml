apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: anomaly-monitor
spec:
  replicas: 3
  volumeClaimTemplates: null
  template:
    spec:
      containers:
        - name: monitor
          env:
            - {name: MONITOR_STORE, value: kafka}
      volumes:
        - name: data # holds only the compiled kernels
          emptyDir: {}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: anomaly-monitor
