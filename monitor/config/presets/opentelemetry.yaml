# OpenTelemetry's host metrics.
#
# Each has a name with dots in OTLP, and one with underscores and a unit once it is in Prometheus.
# The Collector's hostmetrics receiver calls an attribute `state`; the semantic conventions spell it out.
rules:
  - match:
      - system.cpu.time
      - system.cpu.utilization
      - system.cpu.frequency
      - system.cpu.load_average.*
      - system.disk.*
      - system.filesystem.*
      - system.memory.usage
      - system.memory.utilization
      - system.network.*
      - system.paging.*
      - system.processes.*
      - system.process.*
      - system.uptime
      - system_cpu_time_seconds_total
      - system_cpu_utilization_ratio
      - system_cpu_frequency_hertz
      - system_cpu_load_average_*
      - system_disk_*_total
      - system_disk_pending_operations
      - system_filesystem_*
      - system_memory_usage_bytes
      - system_memory_utilization_ratio
      - system_network_*_total
      - system_network_connections
      - system_paging_*
      - system_processes_*
      - system_uptime_seconds
    mute: true

  # What can run out.
  - match:
      - 'system.filesystem.usage{state="free"}'
      - 'system.filesystem.usage{system.filesystem.state="free"}'
      - 'system.filesystem.inodes.usage{state="free"}'
      - 'system_filesystem_usage_bytes{state="free"}'
      - 'system_filesystem_inodes_usage{state="free"}'
    limit: {min: 0}
  - match:
      - system.memory.linux.available
      - system_memory_linux_available_bytes
      - system.linux.memory.available   # its name in earlier conventions
      - system_linux_memory_available_bytes
    limit: {min: 0, ahead: 1h}
    direction: down
    min_deviation: {relative: 0.5}
    for: 10m
  - match:
      - 'system.memory.utilization{state="used"}'
      - 'system.memory.utilization{system.memory.state="used"}'
      - 'system_memory_utilization_ratio{state="used"}'
    limit: {max: 1, ahead: 1h}
  - match: system.memory.used_ratio
    mute: true
    limit: {max: 0.98, ahead: 1h}
  - match:
      - 'system.memory.usage{state="used"}'
      - 'system.memory.usage{system.memory.state="used"}'
      - 'system_memory_usage_bytes{state="used"}'
    mute: false
    direction: up
    min_deviation: {absolute: 1000000000, relative: 0.5}
    for: 10m

  # Saturation that lasts. A rate of seconds is a share of the time: 0.5 is half of it.
  # One busy core is no trouble, so the load stands for processors that are reported one by one.
  - match:
      - 'system.cpu.*{state=~"user|system|wait", cpu=""}'
      - 'system.cpu.*{cpu.mode=~"user|system|iowait", cpu.logical_number=""}'
      - 'system.cpu.*{state="steal"}'
      - 'system.cpu.*{cpu.mode="steal"}'
      - 'system_cpu_*{state=~"user|system|wait", cpu=""}'
      - 'system_cpu_*{state="steal"}'
      - system.disk.io_time
      - system_disk_io_time_seconds_total
    mute: false
    direction: up
    min_deviation: {absolute: 0.3}
    for: 15m
  - match: [system.cpu.load_average.5m, system_cpu_load_average_5m*]
    mute: false
    direction: up
    min_deviation: {absolute: 2, relative: 1}
    for: 15m

  # Traffic, by 100 kB a second or more, and errors, by one a second or more.
  - match:
      - 'system.network.io{device!~"lo|(veth|cali|lxc|docker|br-|cni|flannel|tap).*", network.interface.name!="lo"}'
      - 'system_network_io_bytes_total{device!~"lo|(veth|cali|lxc|docker|br-|cni|flannel|tap).*"}'
    mute: false
    min_deviation: {absolute: 100000, relative: 0.5}
    for: 10m
  - match:
      - system.network.errors
      - system.network.dropped
      - system.network.packet.dropped
      - system_network_errors_total
      - system_network_dropped_total
    mute: false
    direction: up
    min_deviation: {absolute: 1}
    for: 5m

  # The sizes of HTTP messages.
  - match:
      - http.*.body.size_*
      - http.*.request.size_*
      - http.*.response.size_*
      - http.client.connection.duration_*
      - http_*_body_size_bytes_*
    mute: true

shape:
  - name: system.memory.used_ratio   # by default the Collector reports only each state's bytes
    match: ['system.memory.usage{state!=""}', 'system_memory_usage_bytes{state!=""}']
    ratio: {numerator: '{state="used"}', denominator: '{state=~"used|free|cached|buffered"}'}
    drop_labels: [state]
