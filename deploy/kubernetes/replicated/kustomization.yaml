# Three replicas, with their state in Kafka topics: kubectl apply -k deploy/kubernetes/replicated
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../single
  - disruption-budget.yaml
patches:
  - path: replicas.yaml
