// Charts as the views use them: the span in the address, the data for it, and what is drawn of that.

const RANGES = ["1h", "6h", "1d", "7d", "30d"];
const SHORTEST_SPAN = 10 * SECOND;
const LAST_TIME = Date.UTC(5000, 0);
const AHEAD_SHARE = 0.15;
const SLIVER_SHARE = 0.25;
const LEAST_LOG_SCORE = 0.1;
const NO_POINTS = { time: [], value: [], joined: [] };

const latestTime = (item) => (live ? ms(status()?.latest_point ?? now()) : (now(item) ?? 0));

/** The span that the address asks for, or else the view's own. */
function chosenSpan([from, to]) {
  if (Number(route.from) < Number(route.to)) [from, to] = [Number(route.from), Number(route.to)];
  from = Math.min(Math.max(0, Math.floor(from)), LAST_TIME);
  return { from, to: Math.max(Math.min(Math.ceil(to), LAST_TIME), from + SHORTEST_SPAN) };
}

const recentSpan = (range, end) => [end - range, end + (live ? Math.min(range * AHEAD_SHARE, DAY) : 0)];
const spanOf = (item) => [ms(item.starts_at), Math.max(ms(item.starts_at), ms(item.ends_at ?? latestTime(item)))];

/** An incident or problem, with its lead-up and aftermath. */
function spanAround(item, step = MINUTE) {
  const [start, end] = spanOf(item);
  const margin = Math.max((end - start) / 2, 30 * step);
  return [start - margin, end + (item.ends_at ? margin : margin / 4)];
}

const showSpan = (from, to) => go({ from: Math.round(from), to: Math.round(Math.max(to, from + SHORTEST_SPAN)) });
const pan = ({ from, to }, side) => showSpan(from + (side * (to - from)) / 2, to + (side * (to - from)) / 2);
const zoom = ({ from, to }, factor) =>
  showSpan((from + to) / 2 - (factor * (to - from)) / 2, (from + to) / 2 + (factor * (to - from)) / 2);

/** A range is laid around what is shown, and goes into the address as two times, so that a link shows the same. */
function timeBar(span, ownName, item) {
  const sign = (text, label, onclick) => button(text, onclick, { "aria-label": label, title: label, class: "sign" });
  const choice = (name) => {
    const range = parseDuration(name);
    const latest = recentSpan(range, latestTime(item))[1];
    const centre = Math.min((span.from + span.to) / 2, latestTime(item));
    const end = span.to >= latestTime(item) ? latest : Math.min(centre + range / 2, latest);
    return toggle(name, route.from && span.to - span.from === range, () => showSpan(end - range, end));
  };
  return h(
    "div",
    { class: "time-bar", key: "time" },
    h("span", { class: "span" }, spanText(span.from, span.to), utc && " UTC"),
    joined(
      "Span",
      toggle(ownName, !route.from, () => go({ from: null, to: null })),
      RANGES.map(choice),
    ),
    joined(
      "Move",
      sign("‹", "Earlier", () => pan(span, -1)),
      sign("−", "Zoom out", () => zoom(span, 2)),
      sign("+", "Zoom in", () => zoom(span, 0.5)),
      sign("›", "Later", () => pan(span, 1)),
    ),
    toggle("Last week", route.week, () => go({ week: route.week ? null : 1 }, true)),
  );
}

/** The part of some columns that shows in a span, moved on by `shift`. */
function within(layer, from, to, shift = 0) {
  const { time, end = time, joined = [] } = layer;
  const shows = (i) => (joined[i + 1] ? time[i + 1] : end[i]) >= from && (joined[i] ? time[i - 1] : time[i]) <= to;
  const shown = [...time.keys()].filter(shows);
  const part = ([name, column]) => [
    name,
    shown.map((i) => (["time", "end"].includes(name) ? column[i] + shift : column[i])),
  ];
  return Object.fromEntries(Object.entries(layer).flatMap((entry) => (Array.isArray(entry[1]) ? [part(entry)] : [])));
}

/** What is known of a series in a span. Prometheus, where it has the series, replaces the learned ranges. */
function useSpan({ series, source }, { from, to }, { shift = 0, alone = true } = {}) {
  const [start, end] = [Math.max(0, from - shift), Math.max(1, to - shift)];
  const { data, error } = use(`chart ${series} ${shift}`, "series/chart", { series, source, start, end });
  const grain = Math.max(MINUTE, 2 ** Math.floor(Math.log2((end - start) / 100))); // so that a refresh seldom asks again
  const rounded = { series, start: Math.floor(start / grain) * grain, end: Math.ceil(end / grain) * grain };
  const stored = alone && status()?.prometheus ? use(`stored ${series} ${shift}`, "series/stored", rounded, true) : {};
  const shown = (layer) => within(layer ?? NO_POINTS, start, end, shift);
  return {
    points: shown(data?.points),
    stored: shown(stored.data?.points),
    ranges: ((stored.data?.points ? stored.data : data)?.ranges ?? []).map(shown),
    ahead: data?.ahead && shown({ ...data.ahead, joined: data.ahead.time.map((_, i) => i > 0) }),
    step: data?.step,
    fromPrometheus: Boolean(stored.data?.points),
    error: (error ?? stored.error)?.message,
    loaded: Boolean(data),
  };
}

/** Ranges are blocks, which touch only where their times do. */
function rangeLayers({ time, end, low, high }, name, colour) {
  const twice = (column) => column.flatMap((value) => [value, value]);
  const joined = time.flatMap((start, i) => [start === end[i - 1], true]);
  const middles = { time: time.map((start, i) => (start + end[i]) / 2), value: low, lower: low, upper: high };
  const edges = { time: time.flatMap((start, i) => [start, end[i]]), joined, lower: twice(low), upper: twice(high) };
  return [
    { ...edges, band: true, colour, width: 1 },
    { ...middles, name, colour, dots: 0.1 },
  ];
}

function lineOf({ time, joined }, value, name, colour, more) {
  return { time, joined, value: value ?? [], name, colour, ...more };
}

/** Where points between two others are left out, the line is thin. */
function valueLine({ points, step }, name, colour) {
  const { time, value, state } = points;
  const isWhole = (i) => !i || !step || time[i] - time[i - 1] <= 2.5 * step || value[i] === value[i - 1];
  const joined = points.joined.map((on, i) => on && isWhole(i));
  const thin = points.joined.some((on, i) => on && !joined[i]);
  const line = lineOf(points, value, name, colour, { state, thin, width: thin ? 0.7 : 1.6 });
  return thin ? [line, lineOf({ time, joined }, value, null, colour, { dash: "solid" })] : [line];
}

function bandLayers(points, name, colour) {
  const { expected = [], lower, upper } = points;
  const judged = expected.map((value, i) => (lower && lower[i] == null ? null : value));
  return [
    lower && lineOf(points, null, null, colour, { band: true, lower, upper }),
    lineOf(points, judged, name, "muted", { dash: "dot", width: 1, lower, upper }),
  ].filter(Boolean);
}

function valueLayers({ points, stored, ranges, ahead, step }) {
  const only = (test) => points.value.map((value, i) => (test(i) ? value : null));
  const [anomalous, held] = [only((i) => points.score?.[i] > 1), only((i) => points.state?.[i] === "feedback")];
  return [
    ...ranges.flatMap((layer) => rangeLayers(layer, "Values", "range")),
    ...bandLayers(points, "Expected", "band"),
    ...(ahead ? bandLayers(ahead, "Forecast", "ahead") : []),
    lineOf(stored, stored.value, "In Prometheus", "accent", { width: 1.2 }),
    ...valueLine({ points, step }, "Value", "accent"),
    lineOf(points, anomalous, null, "red", { dots: 5 }),
    lineOf(points, held, null, "violet", { dots: 6 }),
  ];
}

function weekLayers(item, span) {
  const { points, stored, ranges } = useSpan(item, span, { shift: WEEK });
  const line = stored.time.length ? stored : points;
  return [
    ...ranges.flatMap((layer) => rangeLayers(layer, "Last week", "week-wash")),
    lineOf(line, line.value, "Last week", "week"),
  ];
}

/** `config` has a figure's `rows`, with `charts`: what they were made from. */
function timeChart(subject, config) {
  const label = `Chart of ${spelled(subject)}. Arrows read points; with Shift they pan. Plus and minus zoom.`;
  return { ...h("time-chart", { config, key: subject, tabindex: 0, role: "group", "aria-label": label }), config };
}

/** On a logarithmic axis the line runs along the floor where the score is lower, or it would look like a gap. */
function scoreRow(points) {
  const row = { height: 60, title: "Score; above 1 is anomalous", limits: [1] };
  const score = lineOf(points, points.score, "Score", "violet", { width: 1.2 });
  const top = Math.log10(highest(known(score.value)));
  if (!(top > 1.3)) return { ...row, layers: [score], axis: { range: [0, Math.max(1.4, 1.1 * 10 ** top || 0)] } };
  const floored = score.value.map((value) => (value == null ? null : Math.max(value, LEAST_LOG_SCORE)));
  return {
    ...row,
    layers: [
      { ...score, dots: 0.1 },
      { ...score, name: null, value: floored },
    ],
    axis: { type: "log", range: [Math.log10(LEAST_LOG_SCORE) - 0.1, top + 0.2], dtick: Math.ceil(top / 2) },
  };
}

function seriesChart(item, span, { height, limits, ahead, scores, ...extras }) {
  const chart = { ...useSpan(item, span), ...(ahead && { ahead }) };
  const rows = [{ height, limits, layers: [...(route.week ? weekLayers(item, span) : []), ...valueLayers(chart)] }];
  if (scores) rows.push(scoreRow(chart.points));
  return timeChart(item.series, { ...span, ...extras, rows, charts: [chart] });
}

/** Several series of one metric. Each has a `colour`, and is told from the others by its `label`. */
function overlaidChart(subject, items, span, extras) {
  const charts = items.map((item) => useSpan(item, span, { alone: false }));
  const layers = items.flatMap(({ label, colour }, i) => [
    ...charts[i].ranges.flatMap((layer) => rangeLayers(layer, null, "faint")),
    ...valueLine(charts[i], label, colour),
  ]);
  if (route.week) layers.unshift(...weekLayers(items[0], span));
  return timeChart(subject, { ...span, ...extras, rows: [{ height: 170, layers }], charts });
}

/** STL's parts of each value, and what the two detectors made of the rest. Points in a sliver of the span fill it. */
function partsChart({ from, to, shades, charts: [{ points }] }) {
  const { time, value, expected = [], seasonal = [] } = points;
  const part = (read) => value.map((_, i) => (seasonal[i] == null || expected[i] == null ? null : read(i)));
  const rows = [
    ["Trend", "Trend", part((i) => expected[i] - seasonal[i]), "accent"],
    [seasonal.some(Boolean) ? "Season" : "Season: none", "Season", part((i) => seasonal[i]), "accent"],
    ["Residual: the value less trend and season", "Residual", part((i) => value[i] - expected[i]), "accent"],
    ["Local outlier factor: about 1 is ordinary", "LOF", points.lof, "violet"],
    ["Isolation forest: higher is rarer, up to 1", "Forest", points.iforest, "violet"],
  ]
    .filter(([, , column]) => known(column).length)
    .map(([title, name, column, colour]) => ({
      title,
      height: 64,
      layers: [lineOf(points, column, name, colour)],
      axis: { nticks: 4, rangemode: "tozero", autorangeoptions: {} },
    }));
  if (!rows.length) return null;
  const covered = time.at(-1) - time[0];
  const isSliver = covered >= SHORTEST_SPAN && covered < SLIVER_SHARE * (to - from);
  if (isSliver) [from, to] = [time[0], time.at(-1)];
  return [
    isSliver && note(`A closer look at ${spanText(from, to)}, where there are single points.`),
    timeChart("its parts", { from, to, shades, rows }),
  ];
}

function legend(configs) {
  const layers = configs.flatMap((config) => config.rows[0].layers);
  const draws = (...colours) =>
    layers.some((l) => colours.includes(l.colour) && known(l.band ? l.lower : l.value).length);
  const has = (name) => configs.some((config) => (config[name] ?? config.rows[0][name])?.length);
  const charts = configs.flatMap((config) => config.charts);
  const entries = [
    draws("band") && ["band", "Expected range"],
    draws("range", "faint") && ["range", "Lowest to highest, where single points are not kept"],
    draws("ahead") && ["ahead", "Forecast"],
    draws("violet") && ["held", "Held back by a verdict"],
    route.week && ["week", draws("week", "week-wash") ? "Last week" : "Last week: nothing is kept"],
    has("shades") && ["incident", "Incident"],
    has("limits") && ["limit", "Limit"],
    has("marks") && ["change", "Change"],
    has("bars") && ["bar", "Would alert"],
  ];
  const errors = new Set(charts.map((chart) => chart.error).filter(Boolean));
  return h(
    "p",
    { class: "legend", key: "legend" },
    entries.filter(Boolean).map(([kind, text]) => h("span", {}, h("i", { class: kind }), text)),
    charts.some((chart) => chart.fromPrometheus) && h("span", {}, "History is from Prometheus."),
    layers.some((layer) => layer.thin) && h("span", {}, "Along a thin line only the extremes are kept."),
    live && [...errors].map((error) => h("span", { class: "error" }, capital(error))),
  );
}

function readout({ charts }) {
  const columns = ({ points, stored, ranges }) => [
    points.value,
    stored.value,
    ...ranges.flatMap((r) => [r.low, r.high]),
  ];
  const values = known(charts.flatMap(columns).flat());
  const [low, high] = [lowest(values), highest(values)];
  const nothing = charts.every((chart) => chart.loaded)
    ? "Nothing is kept for this span."
    : (charts[0].error ?? "Loading…");
  const extremes = () => `Lowest ${number(low, (high - low) / 10)} · Highest ${number(high, (high - low) / 10)}`;
  return h("p", { class: "readout", key: "readout" }, values.length ? extremes() : nothing);
}

/** Charts on one time axis, a few at first. `name` is the parameter of the address that says how many. */
function chartStack(name, items, draw, atFirst = 4) {
  const shown = items.slice(0, offsetIn(name) || atFirst).map(draw);
  const more = () => go({ [name]: shown.length + atFirst }, true);
  return [
    legend(shown.map(([, chart]) => chart.config)),
    shown.map(([caption, chart]) =>
      h("figure", { key: chart.attributes.key }, h("figcaption", {}, caption), chart, readout(chart.config)),
    ),
    items.length > shown.length &&
      h(
        "div",
        { class: "pager" },
        h("span", {}, `${shown.length} of ${count(items.length)}`),
        button("Chart more", more),
      ),
  ];
}

/** For `chartStack`: one series under its name. */
const captioned = (item, span, extras) => [
  [
    seriesLink(item, item.id ? { incident: item.id } : span),
    item.remark && h("span", { class: "remark" }, item.remark),
  ],
  seriesChart(item, span, { height: 130, ...extras }),
];
