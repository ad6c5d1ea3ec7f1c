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
  - match:
      - jvm_gc_live_data_size_bytes
      - 'jvm_memory_pool_collection_used_bytes{pool=~".*(Old|Tenured).*"}'
      - 'jvm_memory_used_after_last_gc_bytes{jvm_memory_pool_name=~".*(Old|Tenured).*"}'
      - 'jvm.memory.used_after_last_gc{jvm.memory.pool.name=~".*(Old|Tenured).*"}'
    type: gauge
    mute: false
    direction: up
    min_deviation: {absolute: 100000000, relative: 0.5}
    for: 15m
  - match: [jvm_gc_collection_seconds_sum, jvm_gc_pause_seconds_sum, jvm_gc_duration_seconds_sum]
    type: counter   # its rate is the share of the time that goes to collecting
    mute: false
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
  - match: jvm_threads_deadlocked
    mute: false
    direction: up
  - match: [jvm.cpu.time, jvm.cpu.recent_utilization, process_cpu_usage]
    direction: up
    min_deviation: {absolute: 0.3}
    for: 15m
