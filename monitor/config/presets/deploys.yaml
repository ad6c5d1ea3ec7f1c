# The labels that get new values when a deploy replaces a pod or a process.
rules:
  - match: ['{pod!=""}', '{pod_name!=""}', '{kubernetes_pod_name!=""}']
    ephemeral_labels:
      - pod
      - pod_name
      - kubernetes_pod_name
      - pod_ip
      - pod_template_hash
      - controller_revision_hash
      - uid
      - instance
      - node
      - container_id
      - image
      - image_id
  - match: 'container_*{id!=""}'   # cAdvisor
    ephemeral_labels: [id, image]
  - match: 'container_*{pod!=""}'   # under Kubernetes, `name` is the container's id
    ephemeral_labels: [name]
  - match: ['{service.instance.id!=""}', '{service.name!=""}', '{k8s.pod.name!=""}']   # OpenTelemetry
    ephemeral_labels: [service.instance.id, service.version, process.pid, container.id, container.image.tag]
  - match: '{k8s_pod_name!=""}'   # the same, once it is in Prometheus
    ephemeral_labels: [k8s_pod_name, k8s_pod_uid, k8s_replicaset_name, k8s_node_name, service_version, instance]
  - match: '{k8s.pod.name!=""}'
    ephemeral_labels:
      - k8s.pod.name
      - k8s.pod.uid
      - k8s.pod.ip
      - k8s.pod.start_time
      - k8s.replicaset.name
      - k8s.replicaset.uid
      - k8s.node.name
      - host.name

# Some OpenTelemetry SDKs make up a random service.instance.id at each start, so that a program's series
# would never live long enough to learn a week. These rules combine them over the labels that change.
shape:
  - match:   # in a container, whose host name changes too
      - '{service.instance.id=~"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[-0-9a-f]{17}", k8s.pod.name!=""}'
      - '{service.instance.id=~"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[-0-9a-f]{17}", container.id!=""}'
    drop_labels:
      - service.instance.id
      - service.version
      - process.pid
      - process.parent_pid
      - container.id
      - container.image.tag
      - host.name
      - k8s.node.name
      - k8s.pod.ip
      - k8s.pod.name
      - k8s.pod.start_time
      - k8s.pod.uid
      - k8s.replicaset.name
      - k8s.replicaset.uid
  - match: '{service.instance.id=~"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[-0-9a-f]{17}"}'
    drop_labels: [service.instance.id, service.version, process.pid, process.parent_pid]
