// One series' chart: value, expected range and incidents above, and the score below.

const MARGIN = { top: 12, right: 14, between: 22, bottom: 24 };
const SCORE_HEIGHT = 64;
const CHARACTER_WIDTH = 7;
const TICK_SPACING = 100;
const GAP_FACTOR = 4;
const FAR_OFF_SCREEN = 1e6;
const LARGEST_VALUE = 1e300;
const TIME_STEPS = [
  ...[1, 5, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 4, 7, 14, 28, 91, 182, 365].map((n) => n * DAY),
];
const RANGES = [["1h", HOUR], ["6h", 6 * HOUR], ["24h", DAY], ["7d", 7 * DAY], ["All", Infinity]];
const LEGEND = [
  ["value", "Value"], ["expected", "Expected"], ["band", "Expected range"],
  ["incident", "Incident"], ["history", "Learned history"],
];

const clamp = (v, low, high) => Math.min(high, Math.max(low, v));
const scale = ([from, to], [start, end]) => (v) =>
  clamp(start + ((v - from) / (to - from)) * (end - start), -FAR_OFF_SCREEN, FAR_OFF_SCREEN);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const known = (points, ...fields) => fields.flatMap((f) => points.map((p) => p[f])).filter((v) => v != null);

function toPoints(columns) {
  const fields = Object.keys(columns);
  return columns.time.map((_, i) => Object.fromEntries(fields.map((field) => [field, columns[field][i]])));
}

/** The points in a span, and one more on each side so that lines reach the edges. */
function around(points, [from, to]) {
  return points.filter((p, i) => (points[i + 1] ?? p).time >= from && (points[i - 1] ?? p).time <= to);
}

/** Unbroken stretches. Spacing varies with downsampling, so a gap is judged against those near it. */
function stretches(points, fields) {
  const gaps = points.map((point, i) => (i ? point.time - points[i - 1].time : 0));
  const runs = [[]];
  points.forEach((point, i) => {
    const near = [...gaps.slice(Math.max(0, i - 8), i), ...gaps.slice(i + 1, i + 9)].sort((a, b) => b - a);
    const missing = fields.some((field) => point[field] == null);
    if (missing || (near[1] > 0 && gaps[i] > GAP_FACTOR * near[1])) runs.push([]);
    if (!missing) runs.at(-1).push(point);
  });
  return runs.filter((run) => run.length);
}

const corners = (run, x, y) => run.map((p) => `${x(p.time).toFixed(1)} ${y(p).toFixed(1)}`).join("L");

function linePath(points, field, x, y) {
  return stretches(points, [field]).map((run) => `M${corners(run, x, (p) => y(p[field]))}h0`).join("");
}

function areaPath(points, fields, x, top, bottom) {
  return stretches(points, fields)
    .map((run) => `M${corners(run, x, top)}L${corners([...run].reverse(), x, bottom)}Z`)
    .join("");
}

/** The values, and the band at its usual width, as far as it does not flatten them. */
function valueDomain(points) {
  const values = known(points, "value").map((v) => clamp(v, -LARGEST_VALUE, LARGEST_VALUE));
  if (!values.length) return [0, 1];
  const [low, high] = [least(values), most(values)];
  const widths = points.filter((p) => p.upper > p.lower).map((p) => p.upper - p.lower).sort((a, b) => a - b);
  const reach = Math.min(widths[widths.length >> 1] ?? 0, high > low ? 1.5 * (high - low) : LARGEST_VALUE);
  const band = known(points, "lower", "upper").map((v) => clamp(v, low - reach, high + reach));
  const [bottom, top] = [Math.min(low, least(band)), Math.max(high, most(band))];
  const pad = (top - bottom) * 0.06 || Math.abs(top) * 0.05 || 1;
  return [bottom - pad, top + pad];
}

function multiples(step, [from, to]) {
  const first = Math.ceil(from / step);
  const length = Math.min(50, Math.floor(to / step) - first + 1) || 0;
  return Array.from({ length }, (_, i) => (first + i) * step);
}

function valueTicks(domain, wanted) {
  const rough = (domain[1] - domain[0]) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return multiples(step, domain).map((value) => [value, number(value, step)]);
}

function timeTicks(span, width) {
  const rough = ((span[1] - span[0]) * TICK_SPACING) / width;
  const step = TIME_STEPS.find((size) => size >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const text = (time) => (step > 28 * DAY ? dateText(time) : time % DAY ? clockText(time, step < MINUTE) : dayText(time));
  return multiples(step, span).map((time) => [time, text(time)]);
}

function incidentSpan(incident, now) {
  return [Date.parse(incident.starts_at), incident.ends_at ? Date.parse(incident.ends_at) : now];
}

/** With a line's expected range in its scale, ordinary noise looks as calm as it is. */
function sparkline({ spark: values, ...line }) {
  const [width, height] = [120, 28];
  const [low, high] = valueDomain([...values.map((value) => ({ value })), { lower: line.lower, upper: line.upper }]);
  const x = scale([0, Math.max(1, values.length - 1)], [2, width - 2]);
  const y = scale([low, high], [height, 0]);
  const path = values.map((v, i) => `${i ? "L" : "M"}${x(i).toFixed(1)} ${y(v).toFixed(1)}`).join("");
  return svg("svg", { class: "spark", viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" }, svg("path", { d: path }));
}

class Chart {
  /** `follows` is for live data: the chart offers the latest hours, and moves on with them. */
  constructor({ height, follows }) {
    Object.assign(this, { height, follows, range: follows ? null : Infinity, zoom: null, width: 0 });
    this.legend = el("div", { class: "legend" });
    this.buttons = el("div", { class: "choices", role: "group", "aria-label": "Time range" });
    this.tooltip = el("div", { class: "tooltip", hidden: true });
    this.canvas = svg("svg", {
      height, width: "100%", role: "img",
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.hover(event),
      onpointerup: (event) => this.release(event),
      onpointercancel: () => (this.pressed = null),
      onpointerleave: () => this.leave(),
    });
    const plot = el("div", { class: "plot" }, this.canvas, this.tooltip);
    this.element = el("figure", { class: "chart" }, el("figcaption", {}, this.legend, this.buttons), plot);
    new ResizeObserver(([entry]) => {
      this.width = entry.contentRect.width;
      this.draw();
    }).observe(plot);
  }

  update(detail) {
    this.points = toPoints(detail.points);
    this.history = toPoints(detail.history);
    this.incidents = detail.incidents;
    const times = [...this.history.filter((p) => p.value != null), ...this.points].map((p) => p.time);
    const decided = this.incidents.filter((incident) => !incident.ends_at).map(({ at }) => Date.parse(at));
    this.extent = [least(times), most([...times, ...decided])];
    if (times.length) this.range ??= this.firstRange(times);
    this.canvas.setAttribute("aria-label", `Value, expected range and score of ${detail.series}`);
    this.draw();
  }

  /** The shortest range that has a fair number of points, and shows an open incident in context. */
  firstRange(times) {
    const end = this.extent[1];
    const open = this.incidents.find((incident) => !incident.ends_at);
    const wanted = open ? 4 * (end - Date.parse(open.starts_at)) : DAY;
    const enough = (range) => times.filter((time) => time >= end - range).length >= 20;
    return RANGES.map(([, range]) => range).find((range) => range >= wanted && enough(range)) ?? Infinity;
  }

  focus(incident) {
    const [start, end] = incidentSpan(incident, this.extent[1]);
    const before = this.points.filter((point) => point.time < start).at(-30)?.time ?? this.extent[0];
    const context = Math.max(1.5 * (end - start), start - before);
    this.setSpan(this.range, [Math.max(this.extent[0], start - context), Math.min(this.extent[1], end + context)]);
  }

  setSpan(range, zoom = null) {
    Object.assign(this, { range, zoom: zoom && zoom[1] > zoom[0] ? zoom : null });
    this.draw();
  }

  get span() {
    const [first, last] = this.extent;
    return this.zoom ?? (last > first ? [Math.max(first, last - this.range), last] : [last - MINUTE, last]);
  }

  draw() {
    if (!this.width || !this.points) return;
    this.leave();
    if (!Number.isFinite(this.extent[0])) {
      this.shown = [];
      const middle = { x: "50%", y: "50%", "text-anchor": "middle" };
      return void show(this.canvas, svg("text", middle, "There are no points to chart."));
    }
    const { span } = this;
    const [points, history] = [around(this.points, span), around(this.history, span)];
    this.shown = [...history, ...points].filter((p) => p.value != null && p.time >= span[0] && p.time <= span[1]);
    const layout = this.layOut(span, points);
    this.cursor = svg("g", { class: "cursor" });
    const { left, right, top, bottom } = (this.layout = layout);
    const clipped = (from, to, ...marks) => {
      const box = { x: left, y: from, width: right - left + 4, height: to - from };
      return svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, marks);
    };
    show(
      this.canvas,
      this.axes(span, layout),
      clipped(top, bottom, this.incidentMarks(layout)),
      clipped(top, layout.valueBottom, this.valueMarks(points, history, layout)),
      clipped(layout.scoreTop - 2, bottom + 1, this.scoreMarks(points, layout)),
      this.cursor,
    );
    this.drawCaption(history.length > 1);
  }

  layOut(span, points) {
    const bottom = this.height - MARGIN.bottom;
    const scoreTop = bottom - SCORE_HEIGHT;
    const valueBottom = scoreTop - MARGIN.between;
    const domain = valueDomain(this.shown);
    const ticks = valueTicks(domain, (valueBottom - MARGIN.top) / 36);
    const left = 16 + CHARACTER_WIDTH * most([5, ...ticks.map(([, text]) => text.length)]);
    const right = this.width - MARGIN.right;
    const highest = most([2, ...known(points, "score")]);
    const logScore = scale([0, Math.log1p(highest)], [bottom, scoreTop]);
    return {
      left, right, top: MARGIN.top, valueBottom, scoreTop, bottom, ticks, highest,
      x: scale(span, [left, right]),
      timeAt: (at) => span[0] + ((at - left) / (right - left)) * (span[1] - span[0]),
      y: scale(domain, [valueBottom, MARGIN.top]),
      yScore: (score) => logScore(Math.log1p(Math.max(0, score))),
    };
  }

  axes(span, { left, right, top, bottom, scoreTop, ticks, highest, x, y, yScore }) {
    const label = (at, text) => svg("text", { x: left - 8, y: at + 4, "text-anchor": "end" }, text);
    const rule = (at, kind) => svg("path", { class: kind, d: `M${left} ${at}H${right}` });
    return [
      ticks.map(([value, text]) => [rule(y(value), "grid"), label(y(value), text)]),
      timeTicks(span, right - left).map(([time, text]) => [
        svg("path", { class: "grid faint", d: `M${x(time)} ${top}V${bottom}` }),
        x(time) < right - 8 && svg("text", { x: x(time), y: bottom + 17, "text-anchor": "middle" }, text),
      ]),
      rule(bottom, "grid"), rule(yScore(1), "threshold"), label(yScore(1), "1"),
      yScore(1) - scoreTop > 14 && label(scoreTop, number(Number(highest.toPrecision(2)))),
      svg("text", { x: left + 2, y: scoreTop - 6, class: "title" }, "Score (above 1 is anomalous)"),
    ];
  }

  incidentMarks({ top, bottom, left, right, x }) {
    return this.incidents.map((incident) => {
      const [start, end] = incidentSpan(incident, this.extent[1]).map(x);
      if (end < left || start > right) return null;
      const box = { x: start - 2, y: top, width: Math.max(0, end - start) + 4 };
      return [
        svg("rect", { class: "incident", ...box, height: bottom - top }),
        svg("rect", { class: "incident-cap", ...box, height: 3 }),
      ];
    });
  }

  valueMarks(points, history, { left, right, x, y }) {
    const dense = points.length > (right - left) / 2;
    return [
      svg("path", { class: "band", d: areaPath(points, ["lower", "upper"], x, (p) => y(p.upper), (p) => y(p.lower)) }),
      svg("path", { class: "history", d: linePath(history, "value", x, y) }),
      svg("path", { class: "expected", d: linePath(points, "expected", x, y) }),
      svg("path", { class: dense ? "value dense" : "value", d: linePath(points, "value", x, y) }),
      points
        .filter((point) => point.score > 1 && ["anomalous", "pending"].includes(point.state))
        .map((point) => svg("circle", { class: "anomaly", cx: x(point.time), cy: y(point.value), r: dense ? 2 : 2.6 })),
    ];
  }

  scoreMarks(points, { bottom, x, yScore }) {
    return [
      svg("path", { class: "score-area", d: areaPath(points, ["score"], x, (p) => yScore(p.score), () => bottom) }),
      svg("path", { class: "score", d: linePath(points, "score", x, yScore) }),
    ];
  }

  drawCaption(hasHistory) {
    const entries = LEGEND.filter(([kind]) => kind !== "history" || hasHistory);
    show(this.legend, entries.map(([kind, text]) => el("span", {}, el("i", { class: kind }), text)));
    const whole = this.extent[1] - this.extent[0];
    const offered = RANGES.filter(([, range]) => range === Infinity || (this.follows && range < whole));
    const current = this.zoom ? null : this.range < whole ? this.range : Infinity;
    show(
      this.buttons,
      el("span", { class: "hint" }, "Drag to zoom"),
      (offered.length > 1 || this.zoom) && offered.map(([text, range]) =>
        el("button", { "aria-pressed": String(range === current), onclick: () => this.setSpan(range) }, text)),
    );
  }

  position(event) {
    const offset = event.clientX - this.canvas.getBoundingClientRect().left;
    return clamp(offset, this.layout.left, this.layout.right);
  }

  press(event) {
    if (!this.shown?.length || event.button) return;
    this.pressed = this.position(event);
    this.canvas.setPointerCapture(event.pointerId);
  }

  release(event) {
    if (this.pressed == null) return;
    const ends = [this.pressed, this.position(event)].sort((a, b) => a - b);
    this.pressed = null;
    if (ends[1] - ends[0] > 5) this.setSpan(this.range, ends.map(this.layout.timeAt));
  }

  hover(event) {
    if (!this.shown?.length) return;
    const { top, bottom, x, y } = this.layout;
    const at = this.position(event);
    const point = this.shown.reduce((a, b) => (Math.abs(x(b.time) - at) < Math.abs(x(a.time) - at) ? b : a));
    const selection = { x: Math.min(at, this.pressed), width: Math.abs(at - this.pressed) };
    show(
      this.cursor,
      this.pressed != null && svg("rect", { ...selection, y: top, height: bottom - top }),
      svg("path", { d: `M${x(point.time)} ${top}V${bottom}` }),
      svg("circle", { cx: x(point.time), cy: y(point.value), r: 4 }),
    );
    const scored = [["Expected range", bandText(point)], ["Score", scoreText(point.score)], ["State", words(point.state ?? "")]];
    show(
      this.tooltip,
      el("strong", {}, `${timeText(point.time, true)} UTC`),
      facts([["Value", valueText(point)], ...(point.state ? scored : [])]),
    );
    this.tooltip.hidden = false;
    const beside = at > this.width / 2 ? at - 16 - this.tooltip.offsetWidth : at + 16;
    this.tooltip.style.left = `${Math.max(0, beside)}px`;
  }

  leave() {
    this.cursor?.replaceChildren();
    this.tooltip.hidden = true;
  }
}
