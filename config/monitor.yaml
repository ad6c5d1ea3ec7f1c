## An example configuration: monitor run --config config/monitor.yaml
##
## Every setting is optional. Flags override MONITOR_* variables, which override this file.
## Lines that begin with ## explain. To switch an example on, remove the "# " before its lines.
## Durations are written like 30s, 5m, 1h30m or 7d. A secret is text, {env: NAME} or {file: PATH}.


## -----------------------------------------------------------------------------
## Input: Kafka
## -----------------------------------------------------------------------------

# kafka:
#   brokers: [kafka-1:9092, kafka-2:9092]
#   topics: [metrics]
##  Names the deployment: its consumer group, default state directory and state topics.
#   group: anomaly-monitor
##  `tls: true` trusts the system's authorities. `certificate` and `key` identify the client.
#   tls: {ca: /etc/monitor/ca.pem, certificate: /etc/monitor/client.pem, key: /etc/monitor/client.key}
##  PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
#   sasl: {mechanism: SCRAM-SHA-512, username: monitor, password: {env: KAFKA_PASSWORD}}
##  Or, as docs/managed-kafka.md describes, one of these:
##    sasl: {mechanism: OAUTHBEARER, token_url: "https://id.example.com/token", client_id: monitor, client_secret: {env: CLIENT_SECRET}}
##    sasl: {mechanism: AWS_MSK_IAM, region: eu-west-1}
##  An existing topic that keeps refused messages.
#   dead_letter_topic: metrics-refused
##  How long a broker, or a replica, may fail to answer before it counts as gone.
#   timeout: 10s


## -----------------------------------------------------------------------------
## Input: Prometheus
## -----------------------------------------------------------------------------

## With or without kafka.topics. It takes the login keys of warm_start. See docs/prometheus.md.
# prometheus:
#   url: http://prometheus:9090
#   queries:
#     hosts: '{job="node"}'
#     requests: sum by (service) (rate(http_requests_total[2m]))
#   step: 1m
#   history: 4w
#   delay: 30s


## -----------------------------------------------------------------------------
## Message formats
## -----------------------------------------------------------------------------

## json, influx, telegraf, prometheus, remote-write, otlp, otlp-json or graphite.
## `monitor check` prints the format of a topic that it cannot read.
# format: json

## Topics whose format differs. A format is a name, or a block with options.
# topic_formats:
#   telegraf: influx
#   otlp_metrics: {type: otlp, quantiles: [0.5, 0.99]}
#   stock:
#     type: json
##    s, ms, us or ns. By default each number's size tells.
#     time_unit: ms
##    Any JSON: where the parts of a point are.
#     mapping: {prefix: stock, fields: [items, worth], labels: [shop.region], timestamp: counted_at}
#   orders:
##    avro, protobuf and json-schema are for a schema registry's messages. Leave both lines out for plain JSON.
#     type: avro
#     registry: http://registry:8081
##    Each message is an event. This gives orders_count, orders_amount_sum and orders_failed_ratio.
#     events:
#       name: orders
#       timestamp: created_at
#       where: {test: {not: true}}
#       by: [country]
#       sum: [amount]
#       ratios: {failed: {status: [failed, declined]}}
#       every: 1m


## -----------------------------------------------------------------------------
## Warm start from Prometheus
## -----------------------------------------------------------------------------

## On the first start, load the live series' past, so that weekly seasons are known on day one.
# warm_start:
#   url: http://prometheus:9090
##  A bearer token, or `username` and `password`, or `oauth: {token_url, client_id, client_secret}`.
##  `ca` names a private authority.
#   token: {env: PROMETHEUS_TOKEN}
#   headers: {X-Scope-OrgID: production}
#   history: 4w
##  Of the older history, if there is too much to load it all at the live series' own step.
#   step: 5m
##  Labels that the server's series must have.
#   select: {cluster: eu-1}
##  The server's names for live metrics and labels, where the usual translation fails.
#   names: {cpu_usage_idle: telegraf_cpu_usage_idle}
#   labels: {host: hostname}


## -----------------------------------------------------------------------------
## Shaping
## -----------------------------------------------------------------------------

## Error ratios, traffic and latency are derived for each service. To judge only the raw series:
# signals: false

## Each rule works on what the rules before it have left.
# shape:
#   - rename_labels: {hostname: host}
##  Errors over requests for each service, in minutes with at least 50 requests.
#   - name: http_error_ratio
#     ratio:
#       numerator: 'http_requests_total{code=~"5.."}'
#       denominator: http_requests_total
#       min_traffic: 50
#     by: [service]
##  sum, avg, min, max or count. Counters are rated first.
#   - match: http_requests_total
#     aggregate: sum
#     by: [service]
#     every: 1m
##  Series that differed only in these labels are combined: counters summed, gauges averaged.
#   - match: '{pod!=""}'
#     drop_labels: [pod, instance]


## -----------------------------------------------------------------------------
## Detection
## -----------------------------------------------------------------------------

## Higher pages more.
# sensitivity: 1

## The parts of detection. Leave one out only to measure what it is worth.
# detectors: [season, features, lof, iforest]

## Built-in rules for well-known exporters: true, false, or a list of those to use. See docs/presets.md.
# presets: [node-exporter, deploys]

## More rules, from files beside this one. Each file has a `rules` list.
# rule_files: [teams/*.yaml]

## Every rule that matches a series applies, and later ones win. See docs/rules.md.
# rules:
#   - match: 'debug_*'
#     ignore: true
#   - match: [cache_evictions_total, 'cache_size{tier="cold"}']
#     mute: true
#   - match: '{task!=""}'
#     ephemeral_labels: [task]
#   - match: 'http_errors{service="checkout"}'
#     direction: up
#     severity: critical
#     runbook: https://wiki.example.com/checkout
#     min_deviation: {absolute: 5, relative: 0.2}
#     for: 5m
#     no_data: 15m
#   - match: '{team="office-tools"}'
#     sensitivity: 0.8
#     timezone: Europe/Berlin
#     seasons: [1d, 1w]
#     calendar:
#       - {date: 2027-12-25, name: Christmas}
#       - {start: 2027-03-06 22:00, end: 2027-03-07 04:00}
#       - {at: "02:00", lasts: 30m, days: [sun]}
#   - match: 'cpu_usage_*'
#     type: gauge
#     valid_range: {min: 0, max: 100}
## A `limit` pages when it is reached, and up to `ahead` before if the trend will reach it: see docs/limits.md.
#   - match: queue_depth
#     limit: {max: 50000, ahead: 2h}
## `categories` pages for a new or rare value of these labels or text fields, or a shift in their mix.
#   - match: requests
#     categories: [status, country]
## `plugins` adds river anomaly detectors. They are slow, and relearn at each restart: see docs/library.md.
#   - match: checkout_latency
#     plugins:
#       - {class: river.anomaly.HalfSpaceTrees, params: {n_trees: 25}, threshold: 0.99}


## -----------------------------------------------------------------------------
## Groups and fleets
## -----------------------------------------------------------------------------

## Series that are judged together (docs/multivariate.md). They are judged alone as well, unless a rule ignores them.
## A group pages when its channels stop agreeing. This makes one for each host, shown as host_health{host="a"}.
# groups:
#   - name: host_health
#     match: 'node_*'
#     by: [host]
## A fleet pages for a peer that departs from the rest, shown as latency_seconds:peers{host="a",service="api"}.
# fleets:
#   - name: peers
#     match: latency_seconds
#     by: [service]

## -----------------------------------------------------------------------------
## Alerts
## -----------------------------------------------------------------------------

## Optional: who calls whom. It helps to make one problem of a slow database and its callers. See docs/problems.md.
# depends_on:
#   - {match: '{service="cart"}', on: '{service="db"}'}

## With no receiver the daemon is a trial: it only records what it would have sent. See docs/alerts.md.
# alerts:
##   Short for a webhook receiver with every default; the same as --webhook.
#   webhook: {env: ALERT_WEBHOOK_URL}
##   A new deployment does not page for incidents that ended longer than this before its first start.
#   max_age: 1h
##   An alert goes to every receiver that wants it.
#   receivers:
#     - type: pagerduty
#       routing_key: {file: /run/secrets/pagerduty}
#       severities: [critical]
#       close_on: [recovered]
#     - type: slack
#       url: {env: SLACK_URL}
##       Routing and pace can be set on any receiver. These are Slack's defaults, but for the matchers.
#       match: '{team="payments"}'
#       exclude: ['{env="staging"}']
#       group_wait: 5s
#       group_max_wait: 1m
#       storm_interval: 1m
#       hourly_cap: 30
#       timeout: 10s
#     - type: teams
#       url: {env: TEAMS_URL}
##       Only the gravest problems are posted, about five a week. The rest come in a digest at this hour, in UTC.
#       weekly_budget: 5
#       digest_hour: 9
##     List each replica of Alertmanager as a receiver, with its own name.
#     - type: alertmanager
#       url: http://alertmanager:9093
#       resend: 1m
#     - type: webhook
#       name: tickets
#       url: https://tickets.example.com/api/issues
#       secret: {env: TICKETS_SIGNING_SECRET}
#       max_alerts: 1000
#       max_bytes: 1000000
#       headers:
#         Authorization: {env: TICKETS_AUTHORIZATION}
#       template:
#         key: '${alert.id}'
#         state: '${alert.status}'
#         title: '${alert.summary}'
#     - type: kafka
#       topic: anomaly-alerts


## -----------------------------------------------------------------------------
## Serving: metrics, the page and the API
## -----------------------------------------------------------------------------

## `url` is where people reach the page, for the links in alerts. `monitor silence`
## and `monitor relearn` need the token, and are refused while none is set.
# http:
#   listen: 127.0.0.1:9750
#   url: https://monitor.example.com
#   token: {env: API_TOKEN}

## Past `max_series`, /metrics has the series whose rule says `export: true`, the
## firing and the highest-scoring. Keep `spike_hold` at or above the scrape interval.
# metrics:
#   max_series: 10000
#   spike_hold: 1m


## -----------------------------------------------------------------------------
## State and ordering
## -----------------------------------------------------------------------------

# state:
##  `embedded` is SQLite, for one process. `kafka` keeps state in topics, for any number of replicas.
#   store: embedded
#   directory: /var/lib/monitor
#   snapshot_interval: 1h
##  The most replicas that can share the work. Once the state topics exist, `monitor state` changes it.
#   shards: 6
##  The room for past incidents and their charts, which are kept for 30 days if they fit.
#   chart_megabytes: 256

# pipeline:
##  How long a point waits for earlier ones. Every alert is delayed by as much.
#   lateness: 10s
##  How long a point waits for a partition that was active and has fallen silent.
##  Unless set, it is six times `lateness`.
#   partition_wait: 1m
##  A point dated further into the future is refused.
#   max_ahead: 15m
##  How long each of these lasts before its `pipeline` alert fires. 0 turns the alert off.
##  Unless set, `silence` grows for a sparse topic, and shrinks to the shortest `no_data` rule.
#   broker_down: 1m
#   silence: 10m
#   lag: 5m


## -----------------------------------------------------------------------------
## Limits
## -----------------------------------------------------------------------------

## Whatever passes a limit is refused and counted. These are the defaults.
# limits:
#   message_bytes: 8388608
#   nesting: 32
#   labels: 64
#   label_length: 1024
#   file_bytes: 2147483648
#   bad_entries: 10000
#   series: 100000
##  In bytes. The daemon holds no more series than fit. Unless set, it is the container's or machine's memory.
#   memory: 8000000000
#   shaped_series: 500000
#   group_channels: 256
#   category_values: 1000
#   undelivered_alerts: 100000
