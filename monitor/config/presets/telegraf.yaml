# Telegraf's system inputs: cpu, disk, diskio, kernel, mem, net, processes, swap and system.
#
# Other programs use such names too. So a series is muted only by its full name, or with Telegraf's tags.
rules:
  - match:
      - 'cpu_usage_*{cpu=~"cpu(-total|[0-9]+)"}'
      - 'cpu_time_*{cpu=~"cpu(-total|[0-9]+)"}'
      - 'disk_*{path!="", fstype!=""}'
      - 'diskio_*{name!=""}'
      - 'net_*{interface!="", host!=""}'
      - 'netstat_*{host!=""}'
      - 'nstat_*{host!=""}'
      - kernel_context_switches
      - kernel_disk_pages_*
      - kernel_entropy_avail
      - kernel_vmstat_*
      - kernel_interrupts
      - kernel_processes_forked
      - mem_active
      - mem_buffered
      - mem_cached
      - mem_committed_as
      - mem_dirty
      - 'mem_free{host!=""}'   # the page cache takes whatever is free
      - mem_huge_page*
      - mem_inactive
      - mem_mapped
      - mem_page_tables
      - mem_shared
      - mem_slab
      - mem_sreclaimable
      - mem_sunreclaim
      - mem_swap_cached
      - mem_swap_free
      - mem_vmalloc_used
      - mem_write_back*
      - processes_blocked
      - processes_idle
      - processes_paging
      - processes_running
      - processes_sleeping
      - processes_stopped
      - 'swap_free{host!=""}'
      - system_load1
      - system_load15
      - system_n_users
      - system_n_unique_users
      - system_uptime
    mute: true

  # Line protocol does not say which fields are counters.
  - match:
      - diskio_reads
      - diskio_writes
      - diskio_merged_*
      - diskio_*_bytes
      - diskio_*_time
      - 'net_bytes_*{interface!=""}'
      - 'net_packets_*{interface!=""}'
      - 'net_err_*{interface!=""}'
      - 'net_drop_*{interface!=""}'
      - kernel_context_switches
      - kernel_interrupts
      - kernel_processes_forked
    type: counter
  - match: processes_total
    type: gauge

  # What can run out.
  - match: ['disk_free{path!=""}', disk_inodes_free]
    limit: {min: 0}
  - match: 'disk_used_percent{mode!="ro"}'   # a read-only image is full by design
    limit: {max: 100}
  - match: [mem_available, mem_available_percent]
    limit: {min: 0, ahead: 1h}
    direction: down
    min_deviation: {relative: 0.5}
    for: 10m
  - match: [mem_used_percent, swap_used_percent]
    direction: up
    min_deviation: {absolute: 20}
    for: 10m
  - match: ['mem_used{host!=""}', 'swap_used{host!=""}']
    direction: up
    min_deviation: {relative: 0.5}
    for: 10m

  # Saturation that lasts.
  - match:
      - 'cpu_usage_user{cpu="cpu-total"}'
      - 'cpu_usage_system{cpu="cpu-total"}'
      - 'cpu_usage_iowait{cpu="cpu-total"}'
      - 'cpu_usage_steal{cpu="cpu-total"}'
      - 'cpu_usage_active{cpu="cpu-total"}'
    mute: false
    direction: up
    min_deviation: {absolute: 30}
    for: 15m
  - match: 'cpu_usage_idle{cpu="cpu-total"}'
    mute: false
    direction: down
    min_deviation: {absolute: 30}
    for: 15m
  - match: diskio_io_time   # busy milliseconds a second
    mute: false
    direction: up
    min_deviation: {absolute: 300}
    for: 10m
  - match: system_load5
    direction: up
    min_deviation: {absolute: 2, relative: 1}
    for: 15m
  - match: [processes_total, processes_total_threads, processes_zombies]
    direction: up
    min_deviation: {absolute: 200, relative: 1}
    for: 10m
  - match: ['swap_in{host!=""}', 'swap_out{host!=""}']
    type: counter
    direction: up
    min_deviation: {absolute: 2000000}
    for: 10m

  # Traffic, by 100 kB a second or more, and errors, by one a second or more.
  - match: 'net_bytes_*{interface!=""}'
    mute: false
    min_deviation: {absolute: 100000, relative: 0.5}
    for: 10m
  - match: ['net_err_*{interface!=""}', 'net_drop_*{interface!=""}']
    mute: false
    direction: up
    min_deviation: {absolute: 1}
    for: 5m
  - match: 'net_*{interface=~"lo|(veth|cali|lxc|docker|br-|cni|flannel|tap).*"}'
    mute: true

  - match: kernel_boot_time   # a reboot; adjusting the clock moves it by a second or so
    type: gauge
    min_deviation: {absolute: 60}
