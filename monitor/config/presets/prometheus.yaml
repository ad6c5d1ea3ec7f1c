# What Prometheus adds to each scrape, and what its client libraries add to each program.
rules:
  - match: up   # one failed scrape is not yet an outage
    for: 30s
  - match: 'up{pod!=""}'   # and a pod takes a while to start
    for: 2m
  - match:
      - '*_bucket{le!=""}'
      - scrape_duration_seconds
      - scrape_samples_*
      - scrape_series_added
      - prometheus_engine_quer*   # these follow open dashboards, and the monitor's own queries
      - 'prometheus_http_*{handler=~"/api/v1/(query|series|label|metadata).*"}'
      - promhttp_metric_handler_*
      - process_start_time_seconds
      - process_uptime_seconds
      - process_virtual_memory_*
      - process_network_*_bytes_total
      - python_gc_*
    mute: true
  - match: process_cpu_seconds_total
    direction: up
    min_deviation: {absolute: 0.3, relative: 0.5}
    for: 15m
  - match: process_resident_memory_bytes
    direction: up
    min_deviation: {absolute: 100000000, relative: 0.5}
    for: 15m
  - match: [process_open_fds, process_files_open_files]
    direction: up
    min_deviation: {absolute: 200, relative: 1}
    for: 10m
