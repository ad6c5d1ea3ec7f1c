# cAdvisor, the kubelet's volumes, and kube-state-metrics.
rules:
  # Containers: the detail is muted, and then what matters is picked out.
  - match:
      - container_blkio_*
      - container_cpu_*
      - container_file_descriptors
      - container_fs_*
      - container_hugetlb_*
      - container_last_seen
      - container_memory_*
      - container_network_*
      - container_pressure_*
      - container_processes
      - container_referenced_bytes
      - container_sockets
      - container_spec_*
      - container_start_time_seconds
      - container_tasks_state
      - container_threads*
      - container_ulimits_soft
      - machine_cpu_*
      - machine_memory_bytes
    mute: true
  - match: container_cpu_usage_seconds_total   # in cores
    mute: false
    direction: up
    min_deviation: {absolute: 0.25, relative: 0.5}
    for: 15m
  - match: container_cpu_cfs_throttled_periods_total   # of about 10 periods a second
    mute: false
    direction: up
    min_deviation: {absolute: 2.5}
    for: 15m
  - match: container_memory_working_set_bytes
    mute: false
    direction: up
    min_deviation: {absolute: 100000000, relative: 0.5}
    for: 15m
  - match: [container_network_*_errors_total, container_network_*_packets_dropped_total]
    mute: false
    direction: up
    min_deviation: {absolute: 1}
    for: 5m
  - match: 'container_*{container="POD"}'   # the pause container
    mute: true

  # Volumes.
  - match: kubelet_volume_stats_*
    mute: true
  - match: kubelet_volume_stats_available_bytes
    limit: {min: 0, size: kubelet_volume_stats_capacity_bytes}
  - match: kubelet_volume_stats_inodes_free
    limit: {min: 0, size: kubelet_volume_stats_inodes}

  # Objects. Most of these series describe what someone asked for, and change with every deploy.
  - match:
      - kube_certificatesigningrequest_*
      - kube_configmap_*
      - kube_cronjob_*
      - kube_daemonset_*
      - kube_deployment_*
      - kube_endpoint*
      - kube_horizontalpodautoscaler_*
      - kube_ingress_*
      - kube_job_*
      - kube_lease_*
      - kube_limitrange*
      - kube_*webhookconfiguration_*
      - kube_namespace_*
      - kube_networkpolicy_*
      - kube_node_*
      - kube_persistentvolume*
      - kube_pod_*
      - kube_poddisruptionbudget_*
      - kube_replicaset_*
      - kube_replicationcontroller_*
      - kube_resourcequota*
      - kube_secret_*
      - kube_service_*
      - kube_statefulset_*
      - kube_storageclass_*
      - kube_volumeattachment_*
    mute: true
  - match:   # these are 1 from their first point, so they have no normal to depart from
      - 'kube_pod_*container_status_waiting_reason{reason=~".*BackOff|.*Error|ErrImage.*|InvalidImageName"}'
      - 'kube_pod_status_phase{phase="Pending"}'
      - 'kube_job_failed{condition="true"}'
    role: health
    direction: up
    limit: {max: 1, ahead: "0"}
    for: 15m
    no_data: "0"
    severity: warning
  - match:   # for longer than a rollout takes
      - kube_deployment_status_replicas_unavailable
      - kube_daemonset_status_number_unavailable
    for: 15m
  - match: kube_statefulset_ready_ratio
    role: health
    limit: {min: 0.999, ahead: "0"}
    for: 15m
    no_data: "0"
    severity: warning
  - match: 'kube_node_status_condition{status="true"}'   # such as DiskPressure
    role: health
    mute: false
    direction: up
    for: 5m
  - match: 'kube_node_status_condition{condition="Ready", status="true"}'
    direction: down

shape:
  - name: kube_statefulset_ready_ratio   # which a planned change of scale leaves at 1
    match: '{statefulset!=""}'
    ratio: {numerator: kube_statefulset_status_replicas_ready, denominator: kube_statefulset_replicas}
    drop_labels: [instance, pod]
