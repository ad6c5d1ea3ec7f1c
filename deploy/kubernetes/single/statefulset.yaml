apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: anomaly-monitor
  labels:
    app.kubernetes.io/name: anomaly-monitor
spec:
  replicas: 1 # for more, use ../replicated
  serviceName: anomaly-monitor
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: anomaly-monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: anomaly-monitor
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120 # it saves its models on SIGTERM
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: monitor
          image: anomaly-monitor
          args: [run, --config, /etc/anomaly-monitor/monitor.yaml]
          envFrom:
            - secretRef:
                name: anomaly-monitor
                optional: true
          ports:
            - name: http
              containerPort: 9750
          resources: # for about 10,000 series
            requests:
              cpu: 500m
              memory: 1536Mi
            limits:
              memory: 2Gi
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/anomaly-monitor, readOnly: true}
            - {name: data, mountPath: /var/lib/anomaly-monitor}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: anomaly-monitor
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
