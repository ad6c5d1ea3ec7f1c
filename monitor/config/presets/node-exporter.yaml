# Prometheus's node_exporter.
#
# A host's activity comes in bursts, and most of what the kernel counts only explains a problem. So the
# detail is muted first. The rules after that pick out what shows a host to be full, saturated or failing.
rules:
  - match:
      - node_arp_entries
      - node_bcache_*
      - node_btrfs_*
      - node_buddyinfo_*
      - node_context_switches_total
      - node_cooling_device_*
      - node_cpu_*
      - node_disk_*
      - node_entropy_*
      - node_ethtool_*
      - node_fibrechannel_*
      - node_filefd_*
      - node_filesystem_*
      - node_forks_total
      - node_hwmon_*
      - node_infiniband_*
      - node_interrupts_total
      - node_intr_total
      - node_ipvs_*
      - node_load1
      - node_load15
      - node_md_*
      - node_memory_*_bytes
      - node_memory_HugePages_*
      - node_memory_numa_*
      - node_mountstats_*
      - node_netstat_*
      - node_network_*
      - node_nf_conntrack_*
      - node_nfs*
      - node_power_supply_*
      - node_pressure_*
      - node_processes_*
      - node_procs_*
      - node_rapl_*
      - node_schedstat_*
      - node_scrape_collector_duration_seconds
      - node_sockstat_*
      - node_softirqs_*
      - node_softnet_*
      - node_systemd_*
      - node_tcp_connection_states
      - node_textfile_mtime_seconds
      - node_thermal_zone_*
      - node_time_*
      - node_timex_*
      - node_udp_queues
      - node_vmstat_*
      - node_watchdog_*
      - node_wifi_*
      - node_xfs_*
      - node_zfs_*
      - node_zoneinfo_*
    mute: true

  # Counters whose names do not say so.
  - match:
      - node_netstat_*_In*
      - node_netstat_*_Out*
      - node_netstat_*Errors
      - node_netstat_*Opens
      - node_netstat_*_NoPorts
      - node_netstat_TcpExt_*
      - node_netstat_Tcp_RetransSegs
      - node_vmstat_oom_kill
      - node_vmstat_pg*
      - node_vmstat_pswp*
    type: counter

  # What can run out.
  - match: node_filesystem_avail_bytes
    limit: {min: 0, size: node_filesystem_size_bytes}
  - match: node_filesystem_files_free
    limit: {min: 0, size: node_filesystem_files}
  - match: '{__name__=~"node_filesystem_(avail_bytes|files_free)", fstype=~"squashfs|erofs|iso9660|udf|fuse.*"}'
    limit: {min: 0}   # an image is full from the start, whatever its size
  - match: node_memory_MemAvailable_bytes
    limit: {min: 0, ahead: 1h}
    mute: false
    direction: down
    min_deviation: {relative: 0.5}
    for: 10m

  # Saturation that lasts. A rate of seconds is a share of the time: 0.5 is half of it.
  # One busy core is no trouble, so the load and the kernel's pressure stand for the processors.
  - match: ['node_cpu_seconds_total{mode="steal"}', node_pressure_cpu_waiting_seconds_total]
    mute: false
    direction: up
    min_deviation: {absolute: 0.3}
    for: 15m
  - match: [node_disk_io_time_seconds_total, node_pressure_*_stalled_seconds_total]
    mute: false
    direction: up
    min_deviation: {absolute: 0.3}
    for: 10m
  - match: node_load5
    direction: up
    min_deviation: {absolute: 2, relative: 1}
    for: 15m
  - match: [node_vmstat_pgmajfault, node_vmstat_pswpin]
    mute: false
    direction: up
    min_deviation: {absolute: 500}
    for: 10m
  - match: [node_filefd_allocated, node_nf_conntrack_entries, node_netstat_Tcp_CurrEstab]
    mute: false
    direction: up
    min_deviation: {absolute: 1000, relative: 1}
    for: 10m
  - match: node_hwmon_temp_celsius
    mute: false
    direction: up
    min_deviation: {absolute: 20}
    for: 10m

  # Traffic, by 100 kB a second or more.
  - match: [node_network_receive_bytes_total, node_network_transmit_bytes_total]
    mute: false
    min_deviation: {absolute: 100000, relative: 0.5}
    for: 10m

  # Errors, by one a second or more.
  - match:
      - node_network_*_errs_total
      - node_network_*_drop_total
      - node_netstat_TcpExt_ListenOverflows
      - node_netstat_Udp_RcvbufErrors
      - node_softnet_dropped_total
    mute: false
    direction: up
    min_deviation: {absolute: 1}
    for: 5m
  - match: node_netstat_Tcp_RetransSegs
    mute: false
    direction: up
    min_deviation: {absolute: 10, relative: 1}
    for: 10m

  # Failures that their names do not tell.
  - match: [node_filesystem_device_error, node_edac_*uncorrectable_errors_total, 'node_md_disks{state="failed"}']
    role: health
    mute: false
    direction: up
  # Since 1.8 the error is also a label, so a failure is a new series that is 1 from its first point. The errors
  # that are left out come from an exporter that may not see the mount.
  - match: 'node_filesystem_device_error{device_error!~"|permission denied|no such file or directory"}'
    limit: {max: 1, ahead: "0"}
    for: 5m
    no_data: "0"
  - match: [node_network_up, node_bonding_active, node_timex_sync_status, node_scrape_collector_success]
    role: health
    mute: false
    direction: down
    for: 5m
  - match: node_timex_offset_seconds
    mute: false
    min_deviation: {absolute: 0.05}
    for: 10m
  - match: node_boot_time_seconds   # a reboot; adjusting the clock moves it by a second or so
    type: gauge
    min_deviation: {absolute: 60}

  # Loopback, and the interfaces that come and go with containers.
  - match: 'node_network_*{device=~"lo|(veth|cali|lxc|docker|br-|cni|flannel|tap).*"}'
    mute: true
