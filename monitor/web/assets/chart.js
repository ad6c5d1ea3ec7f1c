// Charts as the views use them: the span in the address, the data for it, and what a reading says.

const RANGES = ["1h", "6h", "1d", "7d", "30d"];
const SHORTEST_SPAN = 10 * SECOND;
const LAST_TIME = Date.UTC(5000, 0);
const AHEAD_SHARE = 0.15;

/** Where a chart was last pointed at, which is where "missed" starts from. */
let pointedTime = null;

const latestTime = () => (live ? ms(status()?.latest_point ?? now()) : (now() ?? 0));

/** The span that the address asks for, or else the view's own. */
function chosenSpan([from, to]) {
  const range = parseDuration(route.range ?? "");
  if (range > 0) [from, to] = recentSpan(range);
  else if (Number(route.from) < Number(route.to)) [from, to] = [Number(route.from), Number(route.to)];
  from = Math.min(Math.max(0, Math.floor(from)), LAST_TIME);
  return { from, to: Math.max(Math.min(Math.ceil(to), LAST_TIME), from + SHORTEST_SPAN) };
}

const recentSpan = (range, end = latestTime()) => [end - range, end + (live ? Math.min(range * AHEAD_SHARE, DAY) : 0)];

/** An incident or problem, with its lead-up and aftermath. */
function spanAround({ starts_at, ends_at }, step = MINUTE) {
  const start = ms(starts_at);
  const end = Math.max(start, ends_at ? ms(ends_at) : latestTime());
  const margin = Math.max((end - start) / 2, 30 * step);
  return [start - margin, end + (ends_at ? margin : margin / 4)];
}

const showSpan = (from, to) =>
  go({ from: Math.round(from), to: Math.round(Math.max(to, from + SHORTEST_SPAN)), range: null });
const pan = ({ from, to }, side) => showSpan(from + (side * (to - from)) / 2, to + (side * (to - from)) / 2);
const zoom = ({ from, to }, factor) =>
  showSpan((from + to) / 2 - (factor * (to - from)) / 2, (from + to) / 2 + (factor * (to - from)) / 2);

function timeBar(span, ownName) {
  const sign = (text, label, onclick) => button(text, onclick, { "aria-label": label, title: label, class: "sign" });
  const choose = (range) => () => go({ range, from: null, to: null });
  return h(
    "div",
    { class: "time-bar", key: "time" },
    h("span", { class: "span" }, spanText(span.from, span.to), utc && " UTC"),
    h(
      "div",
      { class: "joined", role: "group", "aria-label": "Span" },
      toggle(ownName, !route.range && !route.from, choose(null)),
      RANGES.map((range) => toggle(range, route.range === range, choose(range))),
    ),
    h(
      "div",
      { class: "joined", role: "group", "aria-label": "Move" },
      sign("‹", "Earlier", () => pan(span, -1)),
      sign("−", "Zoom out", () => zoom(span, 2)),
      sign("+", "Zoom in", () => zoom(span, 0.5)),
      sign("›", "Later", () => pan(span, 1)),
    ),
    toggle("Last week", route.week, () => go({ week: route.week ? null : 1 }, true)),
  );
}

/** What is known of a series in a span. Prometheus, where it has the series, replaces the learned ranges. */
function useSpan(item, { from, to }, shift = 0) {
  const slot = `${item.series} ${shift}`;
  const [start, end] = [Math.max(0, from - shift), Math.max(1, to - shift)];
  const { data, error } = use(`chart ${slot}`, "series/chart", {
    series: item.series,
    source: item.source,
    start,
    end,
  });
  const grain = Math.max(MINUTE, 2 ** Math.floor(Math.log2((end - start) / 100))); // so that a refresh seldom asks again
  const rounded = { start: Math.floor(start / grain) * grain, end: Math.ceil(end / grain) * grain };
  const stored = status()?.prometheus
    ? use(`stored ${slot}`, "series/stored", { series: item.series, ...rounded }, true)
    : {};
  const chart = {
    points: NO_POINTS,
    ranges: [],
    ...data,
    error: (error ?? stored.error)?.message,
    loaded: Boolean(data),
  };
  return stored.data?.points
    ? { ...chart, stored: stored.data.points, ranges: stored.data.ranges, from_prometheus: true }
    : chart;
}

function lastWeek(item, span) {
  const { points, stored, ranges } = useSpan(item, span, WEEK);
  const later = (layer) => ({ ...layer, time: layer.time.map((time) => time + WEEK), lower: null, upper: null });
  return { points: later(stored?.time.length ? stored : points), ranges: ranges.map(later) };
}

const spanOf = (item) => [
  ms(item.starts_at),
  item.ends_at ? ms(item.ends_at) : Math.max(ms(item.starts_at), latestTime()),
];

/** `extras` is more of a <time-chart>'s configuration. The result also has `config`, for the legend. */
function seriesChart(item, span, extras) {
  const config = { ...useSpan(item, span), ...span, week: route.week ? lastWeek(item, span) : null, ...extras };
  const label = `Chart of ${spelled(item.series)}. Arrows read points; with Shift they pan. Plus and minus zoom.`;
  return { ...h("time-chart", { config, key: item.series, tabindex: 0, role: "group", "aria-label": label }), config };
}

const scoreChart = (config) =>
  h("time-chart", {
    key: "scores",
    "aria-hidden": "true",
    config: { ...config, height: 72, scores: true, timeless: true },
  });

function legend(configs) {
  const shows = (layersOf) =>
    configs.some((config) =>
      layersOf(config).some((layer) => layer && indexesWithin(layer, config.from, config.to).length),
    );
  const has = (name) => configs.some((config) => config[name]?.length);
  const entries = [
    ["value", "Value"],
    ["band", "Expected range"],
    shows((config) => config.ranges) && ["range", "Lowest to highest"],
    shows((config) => [config.ahead]) && ["ahead", "Forecast"],
    route.week && [
      "week",
      shows(({ week }) => [week.points, ...week.ranges]) ? "Last week" : "Last week: nothing is kept",
    ],
    has("shades") && ["incident", "Incident"],
    has("limits") && ["limit", "Limit"],
    has("marks") && ["change", "Change"],
    has("bars") && ["bar", "Would alert"],
  ];
  const errors = new Set(configs.map((config) => config.error).filter(Boolean));
  return h(
    "p",
    { class: "legend", key: "legend" },
    entries.filter(Boolean).map(([kind, text]) => h("span", {}, h("i", { class: kind }), text)),
    configs.some((config) => config.from_prometheus) && h("span", {}, "History is from Prometheus."),
    live && [...errors].map((error) => h("span", { class: "error" }, capital(error))),
  );
}

const reading = (name, text) => [h("span", {}, name && `${name} `, h("b", {}, text)), " "];

/** What the chart says while nothing on it is pointed at. */
function extremesText({ from, to, points, ranges, stored = NO_POINTS, loaded, error }) {
  const within = (layer, name) =>
    indexesWithin(layer, from, to)
      .map((i) => layer[name][i])
      .filter((value) => value != null);
  const run = points.time.findIndex((time, i) => time > to && points.joined[i] && points.time[i - 1] < from);
  const values = [
    ...[points, stored].flatMap((layer) => within(layer, "value")),
    ...(run > 0 ? [points.value[run]] : []),
    ...ranges.flatMap((layer) => [...within(layer, "low"), ...within(layer, "high")]),
  ];
  if (!values.length) return [loaded ? "Nothing is kept for this span." : (error ?? "Loading…")];
  const [low, high] = [Math.min, Math.max].map((extreme) => values.reduce((a, b) => extreme(a, b)));
  return [reading("Lowest", number(low, (high - low) / 10)), reading("Highest", number(high, (high - low) / 10))];
}

/** Of the points that are `near` a time, an anomalous one is read first, and then the nearest. */
function readingAt({ points, ranges, ahead, week, stored = NO_POINTS }, time, near) {
  function pointIn(layer, reach) {
    const rows = indexesWithin(layer ?? NO_POINTS, time - reach, time + reach).map((i) =>
      rowOf({ ...layer, lower: layer.lower ?? [], upper: layer.upper ?? [] }, i),
    );
    const rank = (row) =>
      row.score > 1 && Math.abs(row.time - time) <= near / 2 ? -row.score : Math.abs(row.time - time);
    return rows.sort((a, b) => rank(a) - rank(b))[0];
  }
  function onLine(layer) {
    const next = layer.time.findIndex((other) => other > time);
    return (
      pointIn(layer, near) ?? (layer.joined[next] ? pointIn(layer, layer.time[next] - layer.time[next - 1]) : null)
    );
  }
  const rangeIn = (layers) => layers.flatMap((layer) => indexesWithin(layer, time, time).map((i) => [layer, i]))[0];
  const rangeReading = ([layer, i]) => rangeText(layer.low[i], layer.high[i]);
  const [point, range] = [onLine(points) ?? onLine(stored), rangeIn(ranges)];
  const forecast = time > ahead?.time[0] && pointIn(ahead, ahead.time[1] - ahead.time[0]);
  const [earlier, earlierRange] = week ? [onLine(week.points), rangeIn(week.ranges)] : [];
  const compared =
    (earlier || earlierRange) && reading("Last week", earlier ? valueText(earlier) : rangeReading(earlierRange));
  if (point) {
    return [
      reading("", timeText(point.time, true)),
      reading("Value", valueText(point)),
      point.lower != null && reading("Expected", bandText(point)),
      point.state && reading("Score", scoreText(point.score)),
      point.state && point.state !== "normal" && reading("", words(point.state)),
      compared,
    ];
  }
  if (range)
    return [
      reading("", spanText(range[0].time[range[1]], range[0].time[range[1]] + range[0].width)),
      reading("Values", rangeReading(range)),
      compared,
    ];
  if (forecast)
    return [
      reading("", timeText(forecast.time)),
      reading("Forecast", number(forecast.expected)),
      forecast.lower != null && reading("Expected", bandText(forecast)),
      compared,
    ];
  return [reading("", timeText(time, true)), "Nothing is kept here. ", compared];
}
