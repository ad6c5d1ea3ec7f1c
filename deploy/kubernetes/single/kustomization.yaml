# One replica, with its state on a volume: kubectl apply -k deploy/kubernetes/single
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
configMapGenerator:
  - name: anomaly-monitor
    files: [monitor.yaml]
images:
  - name: anomaly-monitor
    newName: anomaly-monitor # put your registry's name for the image here
    newTag: 0.3.0
