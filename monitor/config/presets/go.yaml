# The Go runtime, from Prometheus's client library or OpenTelemetry.
#
# The heap rises and falls with every collection, so only leaks and long pauses page.
rules:
  - match: [go_memstats_*, go_memory_*, go_gc_*, go_sched_*, go_threads, go.memory.*, go.schedule.*]
    mute: true
  - match: [go_goroutines, go.goroutine.count]
    direction: up
    min_deviation: {absolute: 200, relative: 1}
    for: 10m
  - match: [go_memstats_next_gc_bytes, go.memory.gc.goal]   # follows the heap that survives a collection
    mute: false
    direction: up
    min_deviation: {absolute: 200000000, relative: 1}
    for: 15m
  - match: go_gc_duration_seconds_sum   # its rate is the share of the time that the program is paused
    mute: false
    direction: up
    min_deviation: {absolute: 0.05}
    for: 10m
