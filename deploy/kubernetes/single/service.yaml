apiVersion: v1
kind: Service
metadata:
  name: anomaly-monitor
  labels:
    app.kubernetes.io/name: anomaly-monitor
spec:
  clusterIP: None
  # A monitor that is catching up or has lost Kafka is not ready, and that is when it must be scraped.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: anomaly-monitor
  ports:
    - name: http
      port: 9750
      targetPort: http
