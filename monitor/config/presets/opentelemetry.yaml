# OpenTelemetry's host metrics and HTTP metrics, under the names that OTLP gives them.
#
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
    mute: true

  # What can run out.
  - match:
      - 'system.filesystem.usage{state="free"}'
      - 'system.filesystem.usage{system.filesystem.state="free"}'
      - 'system.filesystem.inodes.usage{state="free"}'
    limit: {min: 0}
  - match: system.linux.memory.available
    limit: {min: 0, ahead: 1h}
    direction: down
    min_deviation: {relative: 0.5}
    for: 10m
  - match: ['system.memory.utilization{state="used"}', 'system.memory.utilization{system.memory.state="used"}']
    limit: {max: 1, ahead: 1h}
  - match: ['system.memory.usage{state="used"}', 'system.memory.usage{system.memory.state="used"}']
    mute: false
    direction: up
    min_deviation: {absolute: 1000000000, relative: 0.5}
    for: 10m

  # Saturation that lasts. A rate of seconds is a share of the time: 0.5 is half of it.
  - match:
      - 'system.cpu.*{state=~"user|system|wait|steal"}'
      - 'system.cpu.*{cpu.mode=~"user|system|iowait|steal"}'
      - system.disk.io_time
    mute: false
    direction: up
    min_deviation: {absolute: 0.3}
    for: 15m
  - match: system.cpu.load_average.5m
    mute: false
    direction: up
    min_deviation: {absolute: 2, relative: 1}
    for: 15m

  # Traffic, by 100 kB a second or more, and errors, by one a second or more.
  - match: 'system.network.io{device!="lo", network.interface.name!="lo"}'
    mute: false
    min_deviation: {absolute: 100000, relative: 0.5}
    for: 10m
  - match: [system.network.errors, system.network.dropped, system.network.packet.dropped]
    mute: false
    direction: up
    min_deviation: {absolute: 1}
    for: 5m

  # HTTP. The rate of requests is left as it is: it pages in either direction.
  - match: [http.*.request.duration_mean, http.*.request.duration_p*]   # in seconds
    direction: up
    min_deviation: {absolute: 0.02, relative: 0.25}
  - match:   # the older names, in milliseconds
      - http.server.duration_mean
      - http.server.duration_p*
      - http.client.duration_mean
      - http.client.duration_p*
    direction: up
    min_deviation: {absolute: 20, relative: 0.25}
  - match: ['http.*.duration_rate{http.response.status_code=~"5.."}', 'http.*.duration_rate{http.status_code=~"5.."}']
    direction: up
  - match: [http.server.active_requests, http.client.active_requests]
    direction: up
    min_deviation: {absolute: 10, relative: 1}
    for: 5m
  - match: [http.*.body.size_*, http.*.request.size_*, http.*.response.size_*, http.client.connection.duration_*]
    mute: true
