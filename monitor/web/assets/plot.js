// <time-chart>: one chart, drawn by uPlot. Only points that are `joined` are joined, and ranges are blocks along a thin line.

const NEAR_PIXELS = 10;
/** uPlot's mode for a null that also covers the times that other tables bring in around it. */
const WHOLE_GAPS = 2;
const BAND_CLIPPED = 0.05;
const NO_POINTS = { time: [], value: [], joined: [] };

/** A scale from values to 0..1, with round ticks. uPlot's own would fail on the largest and smallest numbers. */
function linearScale(low, high, ticksWanted) {
  if (!(low <= high)) return { place: (value) => (value == null ? value : -1), ticks: [] };
  const size = Math.max(Math.abs(low), Math.abs(high));
  const half = high / 2 - low / 2 > size * 1e-13 ? high / 2 - low / 2 : size / 20 || 0.5;
  const [middle, rough] = [low / 2 + high / 2, (half / ticksWanted) * 2];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((n) => n * power >= rough) ?? 10);
  const place = (value) => (value == null ? value : 0.5 + (value / 2 - middle / 2) / half / 1.12);
  const ticks = Array.from({ length: 21 }, (_, i) => (Math.round(middle / step) + i - 10) * step);
  return {
    place,
    ticks: ticks.filter((tick) => place(tick) >= 0 && place(tick) <= 1),
    label: (tick) => number(tick, step),
  };
}

/** Scores are mostly below 1 and sometimes in the thousands. */
function scoreScale(high) {
  const top = Math.asinh(2 * Math.max(high, 1.5)) * 1.08;
  const place = (value) => (value == null ? value : Math.asinh(2 * value) / top);
  const decade = 10 ** Math.floor(Math.log10(Math.max(high, 1)));
  return {
    place,
    ticks: [...new Set([0, 1, decade])].filter((tick) => tick !== 1 || decade === 1 || place(1) > 0.2),
    label: number,
  };
}

/** Columns for uPlot, with a null wherever two points must not be joined. */
function withGaps(points, names, place) {
  const columns = [[], ...names.map(() => [])];
  points.time.forEach((time, i) => {
    if (i > 0 && points.joined && !points.joined[i]) columns.forEach((column, c) => column.push(c ? null : time - 0.5));
    columns[0].push(time);
    names.forEach((name, c) => columns[c + 1].push(place(points[name]?.[i] ?? null)));
  });
  return columns;
}

const rowOf = (columns, i) => Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column[i]]));
const indexesWithin = ({ time, width = 0 }, from, to) =>
  [...time.keys()].filter((i) => time[i] + width >= from && time[i] <= to);

/** The lowest and highest of what is shown. The band's widest moments, as while learning, may be cut off. */
function extent(layers, names, from, to) {
  let [low, high] = [Infinity, -Infinity];
  for (const layer of layers) {
    const shown = indexesWithin(layer, from, to);
    const entering = layer.time.findLastIndex((time) => time < from);
    if (layer.joined?.[entering + 1]) shown.push(entering);
    const sorted = (name) =>
      Float64Array.from(shown.map((i) => layer[name]?.[i]).filter((value) => value != null)).sort();
    for (const values of names.map(sorted).filter(({ length }) => length)) {
      [low, high] = [Math.min(low, values[0]), Math.max(high, values.at(-1))];
    }
    if (names.includes("score")) continue;
    const [lower, upper] = ["lower", "upper"].map(sorted);
    low = Math.min(low, lower[Math.floor(lower.length * BAND_CLIPPED)] ?? low);
    high = Math.max(high, upper.at(-1 - Math.floor(upper.length * BAND_CLIPPED)) ?? high);
  }
  return [low, high];
}

function timeLabels(plot, ticks, axis, space, step) {
  return ticks.map((tick, i) => {
    const date = zoned(tick);
    const day = `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`;
    if (step >= DAY) return `${day}\n${step < WEEK && i > 0 ? WEEKDAYS[date.getUTCDay()] : date.getUTCFullYear()}`;
    return clockText(tick, step < MINUTE) + (i === 0 || dayText(tick) !== dayText(ticks[i - 1]) ? `\n${day}` : "");
  });
}

/**
 * `config` has `from`, `to`, `height`, `points` and `ranges`, and may have `stored` (points from Prometheus),
 * `ahead`, `week`, `limits`, `shades`, `bars` and `marks`. With `scores`, it draws the points' scores.
 */
class TimeChart extends HTMLElement {
  #plot;
  #config;
  #scale;
  #frame = document.createElement("div");
  #readout = Object.assign(document.createElement("p"), { className: "readout" });
  #resizing = new ResizeObserver(() => this.#draw());

  set config(config) {
    this.#config = config;
    if (this.#plot) this.#draw();
  }

  get config() {
    return this.#config;
  }

  connectedCallback() {
    this.replaceChildren(this.#frame, this.#readout);
    this.#resizing.observe(this);
    this.onkeydown = (event) => this.#press(event);
    this.onblur = () => this.#readout.removeAttribute("aria-live");
  }

  disconnectedCallback() {
    this.#resizing.disconnect();
    this.#plot?.destroy();
    this.#plot = null;
  }

  #colour = (name) => () => getComputedStyle(this).getPropertyValue(`--${name}`);

  #create(size) {
    const colour = this.#colour;
    const line = (name, width, more) => ({ stroke: colour(name), width, points: { show: false }, ...more });
    const band = [line("clear", 0), line("clear", 0), line("muted", 1, { dash: [3, 4] })];
    const axis = {
      stroke: colour("muted"),
      font: "12px system-ui, sans-serif",
      ticks: { show: false },
      grid: { stroke: colour("grid"), width: 1 },
    };
    const { scores, timeless } = this.#config;
    const own = scores ? line("violet", 1.2, { fill: colour("violet-wash") }) : line("accent", 1.6);
    const plot = new uPlot(
      {
        ...size,
        ms: 1,
        legend: { show: false },
        padding: [6, 14, timeless ? 6 : 0, 0],
        tzDate: (time) => (utc ? uPlot.tzDate(new Date(time), "Etc/UTC") : new Date(time)),
        scales: { x: { range: () => [this.#config.from, this.#config.to] }, y: { range: () => [0, 1] } },
        series: [{}, line("week", 1.2), line("accent", 1.2), ...band, ...band.map((series) => ({ ...series })), own],
        bands: [
          { series: [3, 4], fill: colour("band") },
          { series: [6, 7], fill: colour("ahead") },
        ],
        axes: [
          {
            ...axis,
            size: timeless ? 0 : 38,
            gap: 3,
            space: 64,
            values: timeless ? (_, ticks) => ticks.map(() => "") : timeLabels,
          },
          {
            ...axis,
            gap: 4,
            splits: () => this.#scale.ticks.map(this.#scale.place),
            values: () => this.#scale.ticks.map((tick) => this.#scale.label(tick)),
            size: (_, labels) => Math.max(54, 8 + 6.6 * Math.max(...(labels ?? []).map((label) => label.length))),
          },
        ],
        cursor: {
          y: false,
          points: { show: false },
          drag: { setScale: false, dist: 8 },
          sync: { key: "time", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
          bind: { dblclick: () => () => zoom(this.#config, 2) },
        },
        hooks: {
          drawAxes: [() => this.#paintBehind()],
          draw: [() => this.#paintOver()],
          setCursor: [() => this.#read()],
          setSelect: [() => this.#zoomIn()],
        },
      },
      [[]],
      this.#frame,
    );
    plot.over.onpointerdown = plot.over.onpointermove = (event) => {
      if (event.pointerType !== "mouse")
        plot.setCursor({ left: event.clientX - plot.over.getBoundingClientRect().left, top: 1 }, true, true);
    };
    return plot;
  }

  #draw() {
    const { from, to, height, points, ranges, scores, limits = [], stored = NO_POINTS, ahead, week } = this.#config;
    const size = { width: this.clientWidth, height };
    if (!size.width) return;
    const layers = scores ? [points] : [points, stored, ahead, week?.points, ...ranges, ...(week?.ranges ?? [])];
    const [low, high] = extent(layers.filter(Boolean), scores ? ["score"] : ["value", "low", "high"], from, to);
    this.#scale = scores
      ? scoreScale(high)
      : linearScale(Math.min(low, ...limits), Math.max(high, ...limits), Math.max(4.5, height / 55));
    const columns = (layer, ...names) => withGaps((!scores && layer) || NO_POINTS, names, this.#scale.place);
    const tables = [
      columns(week?.points, "value"),
      columns(stored, "value"),
      columns(points, "upper", "lower", "expected"),
      columns(ahead, "upper", "lower", "expected"),
      withGaps(points, [scores ? "score" : "value"], this.#scale.place),
      [[from, to]],
    ];
    const data = uPlot.join(
      tables,
      tables.map((table) => table.map(() => WHOLE_GAPS)),
    );
    this.#plot ??= this.#create(size);
    if (this.#plot.width !== size.width || this.#plot.height !== height) this.#plot.setSize(size);
    this.#plot.setData(data);
    this.#plot.redraw(false, true); // the ticks change, though uPlot's own scale does not
    queueMicrotask(() => this.#plot && this.#read());
  }

  /** Runs `work` with functions from a time and a value to the canvas, clipped to the plot. */
  #paint(work) {
    const plot = this.#plot;
    if (!plot) return;
    const { ctx, bbox } = plot;
    const x = (time) => Math.max(-1e5, Math.min(1e5, plot.valToPos(time, "x", true)));
    const y = (value) => bbox.top + bbox.height * (1 - this.#scale.place(value));
    const fill = (colour, rectangles) => {
      ctx.beginPath();
      for (const [left, right, top, bottom] of rectangles) {
        const least = devicePixelRatio;
        ctx.rect(
          Math.round(left),
          top - least / 2,
          Math.max(least, Math.round(right) - Math.round(left)),
          bottom - top + least,
        );
      }
      ctx.fillStyle = this.#colour(colour)();
      ctx.fill();
    };
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height + 3);
    ctx.clip();
    work({ ctx, x, y, fill, top: bbox.top, bottom: bbox.top + bbox.height, pixel: devicePixelRatio });
    ctx.restore();
    ctx.beginPath();
  }

  #paintBehind() {
    const { from, to, ranges, week, scores, shades = [], bars = [] } = this.#config;
    this.#paint(({ ctx, x, y, fill, top, bottom, pixel }) => {
      const trace = (colour, layers) => {
        ctx.beginPath();
        for (const { time, width, low, high } of layers.filter((layer) => !layer.lower))
          for (const i of indexesWithin({ time, width }, from - width, to + width))
            ctx[time[i] - time[i - 1] === width ? "lineTo" : "moveTo"](x(time[i] + width / 2), y(low[i] / 2 + high[i] / 2));
        Object.assign(ctx, { strokeStyle: this.#colour(colour)(), lineWidth: pixel }).stroke();
      };
      const boxes = (layers, low, high) =>
        layers.flatMap((layer) =>
          indexesWithin(layer, from, to)
            .filter((i) => layer[low]?.[i] != null && layer[high][i] != null)
            .map((i) => [x(layer.time[i]), x(layer.time[i] + layer.width), y(layer[high][i]), y(layer[low][i])]),
        );
      const across = (spans, y0, y1) => spans.map(([start, end]) => [x(start) - pixel, x(end) + pixel, y0, y1]);
      fill("red-wash", across(shades, top, bottom));
      if (scores) return;
      fill("red", across(shades, top - 4 * pixel, top - 2 * pixel));
      fill("violet", across(bars, bottom - 5 * pixel, bottom));
      fill("week-wash", boxes(week?.ranges ?? [], "low", "high"));
      fill("band", boxes(ranges, "lower", "upper"));
      fill("range", boxes(ranges, "low", "high"));
      trace("week", week?.ranges ?? []);
      trace("accent", ranges);
    });
  }

  #paintOver() {
    const { from, to, points, ranges, scores, limits = [], marks = [] } = this.#config;
    this.#paint(({ ctx, x, y, fill, top, bottom, pixel }) => {
      const dashes = (start, end) =>
        Array.from({ length: Math.ceil((end - start) / (8 * pixel)) }, (_, i) => start + i * 8 * pixel);
      for (const level of scores ? [1] : limits)
        fill(
          "red",
          dashes(x(from), x(to)).map((at) => [at, at + 4 * pixel, y(level), y(level)]),
        );
      for (const time of marks)
        fill(
          "amber",
          dashes(top, bottom).map((at) => [x(time) - pixel, x(time) + pixel, at, at + 3 * pixel]),
        );
      const shown = indexesWithin(points, from, to);
      const alone = (i) => !points.joined[i] && !points.joined[i + 1];
      if (scores)
        return fill(
          "violet",
          shown
            .filter((i) => alone(i) && points.score[i] != null)
            .map((i) => [x(points.time[i]), x(points.time[i]), y(points.score[i]), bottom]),
        );
      const crowded = ranges.some((layer) => layer.lower) && shown.length > 100; // the ranges say it all
      for (const [colour, radius, wanted] of [
        ["accent", 1.8, (i) => !crowded && alone(i)],
        ["red", 2.6, (i) => points.score?.[i] > 1],
      ]) {
        ctx.beginPath();
        for (const i of shown.filter(wanted)) {
          ctx.moveTo(x(points.time[i]), y(points.value[i]));
          ctx.arc(x(points.time[i]), y(points.value[i]), radius * pixel, 0, 2 * Math.PI);
        }
        ctx.fillStyle = this.#colour(colour)();
        ctx.fill();
      }
    });
  }

  #zoomIn() {
    const { left, width } = this.#plot.select;
    if (!width) return;
    this.#plot.setSelect({ width: 0, height: 0 }, false);
    showSpan(this.#plot.posToVal(left, "x"), this.#plot.posToVal(left + width, "x"));
  }

  #read() {
    const plot = this.#plot;
    if (!plot || this.#config.scores) return;
    const { left } = plot.cursor;
    const time = left >= 0 ? plot.posToVal(left, "x") : null;
    const exact = plot.cursor.left === this.#stepped?.left;
    if (time != null) pointedTime = time;
    const near = exact ? 0 : plot.posToVal(NEAR_PIXELS, "x") - plot.posToVal(0, "x");
    patch(
      this.#readout,
      time == null ? extremesText(this.#config) : readingAt(this.#config, exact ? this.#stepped.time : time, near),
    );
  }

  #stepped;

  #press(event) {
    const config = this.#config;
    const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (side && event.shiftKey) pan(config, side);
    else if (side) this.#step(side);
    else if ("+=-".includes(event.key)) zoom(config, event.key === "-" ? 2 : 0.5);
    else return;
    event.preventDefault();
  }

  /** Move the cursor to the next point or range. */
  #step(side) {
    const { from, to, points, ranges, stored = NO_POINTS } = this.#config;
    const isBare = (start, width) => !points.time.some((time) => time >= start && time < start + width);
    const middles = ranges.flatMap(({ time, width }) =>
      time.filter((start) => isBare(start, width)).map((start) => start + width / 2),
    );
    const times = [...points.time, ...stored.time, ...middles]
      .filter((time) => time >= from && time <= to)
      .sort((a, b) => side * (a - b));
    const time = times.find((other) => side * (other - this.#stepped?.time) > 0) ?? times[0];
    if (time == null) return;
    this.#readout.setAttribute("aria-live", "polite");
    this.#stepped = { time, left: this.#plot.valToPos(time, "x") };
    this.#plot.setCursor({ left: this.#stepped.left, top: 1 }, true, true);
  }
}

customElements.define("time-chart", TimeChart);
