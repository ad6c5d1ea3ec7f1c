# The JVM, from Prometheus's Java client, Micrometer or OpenTelemetry.
#
# The heap rises and falls with every collection. What counts is what survives one, and the time it takes.
rules:
  - match:
      - jvm_buffer_*
      - jvm_class*
      - jvm_compilation_*
      - jvm_gc_*
      - jvm_memory_*
      - jvm_thread*
      - jvm.buffer.*
      - jvm.class.*
      - jvm.gc.*
      - jvm.memory.*
      - jvm.thread.*
    mute: true
  - match: [jvm_gc_live_data_size_bytes, jvm_memory_pool_collection_*, jvm*used_after_last_gc*]
    type: gauge   # even while a leak makes it only rise
  - match: jvm_live_heap_ratio
    type: gauge
    mute: true
    limit: {max: 0.9, ahead: 1h}
  - match: [jvm_gc_collection_seconds_sum, jvm_gc_pause_seconds_sum, jvm_gc_duration_seconds_sum]
    mute: false   # its rate is the share of the time that goes to collecting
    direction: up
    min_deviation: {absolute: 0.1}
    for: 5m
  - match: jvm.gc.duration_mean
    mute: false
    direction: up
    min_deviation: {absolute: 0.5}
    for: 5m
  - match: [jvm_threads_current, jvm_threads_live_threads, jvm_thread_count, jvm.thread.count]
    mute: false
    direction: up
    min_deviation: {absolute: 100, relative: 0.5}
    for: 10m
  - match: [jvm.cpu.time, jvm.cpu.recent_utilization, process_cpu_usage]
    direction: up
    min_deviation: {absolute: 0.3}
    for: 15m

shape:
  - name: jvm_live_heap_ratio   # what survives a collection, over what there is room for
    ratio:
      numerator:
        - jvm_gc_live_data_size_bytes
        - 'jvm_memory_pool_collection_used_bytes{pool=~".*(Old|Tenured).*"}'
        - 'jvm_memory_used_after_last_gc_bytes{jvm_memory_pool_name=~".*(Old|Tenured).*"}'
        - 'jvm.memory.used_after_last_gc{jvm.memory.pool.name=~".*(Old|Tenured).*"}'
      denominator:
        - jvm_gc_max_data_size_bytes
        - 'jvm_memory_pool_collection_max_bytes{pool=~".*(Old|Tenured).*"}'
        - 'jvm_memory_limit_bytes{jvm_memory_pool_name=~".*(Old|Tenured).*"}'
        - 'jvm.memory.limit{jvm.memory.pool.name=~".*(Old|Tenured).*"}'
    drop_labels: []
