// <time-chart>: rows of lines on one time axis. plotly.js draws them, and does the hovering and zooming.

const AXIS_HEIGHT = 40;
const ROW_GAP = 26;
const LEAST_DRAG = 8;

let library = null;

/** It is large, so it waits for the first chart. The page's policy knows it by its digest. */
async function loadLibrary() {
  const source = await (live ? fetch(`${ROOT}${libraryPath}`).then((answer) => answer.text()) : unpacked("library"));
  // It would add a style sheet for maps, which the policy forbids, unless that seems to be there.
  const [, id = ""] = source.match(/createElement\("style"\);\w+\.id="(\w+)"/) ?? [];
  document.head.append(Object.assign(document.createElement("meta"), { id }));
  document.head.append(Object.assign(document.createElement("script"), { text: source }));
  return window.Plotly;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
/** plotly reads some HTML in names, and knows no time zones. */
const escaped = (text) => spelled(text).replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
const plotTime = (time) => zoned(time).toISOString().slice(0, -1);
const fromPlotTime = (text) => unzoned(ms(text.length > 10 ? `${text.replace(" ", "T").padEnd(16, ":00")}Z` : text));

/** The positions of each unbroken run of a layer's points. */
function runs({ time, joined }, column) {
  const found = [];
  time.forEach((_, i) => {
    if (column[i] == null) return;
    if (found.at(-1)?.at(-1) === i - 1 && (!joined || joined[i])) found.at(-1).push(i);
    else found.push([i]);
  });
  return found;
}

/** A layer is a `band` from `lower` to `upper`, `dots`, or a line. It is read on hover if it has a `name`. */
function traces(layer, digits) {
  const { band, dots, time, value, lower, upper, name, width = 1.6, dash } = layer;
  const [color, parts] = [colour(layer.colour), runs(layer, band ? lower : value)];
  const along = (parts, read) => parts.flatMap((part) => [...part.map(read), null]);
  const x = (parts) => along(parts, (i) => plotTime(time[i]));
  if (band) {
    const outlines = parts.map((part) => [...part, ...part.toReversed()]);
    const y = along(outlines, (i, place, all) => (2 * place < all.length ? upper : lower)[i]);
    const line = { color, width: layer.width ?? 0 };
    return [{ x: x(outlines), y, mode: "lines", fill: "toself", fillcolor: color, line, hoverinfo: "skip" }];
  }
  const shown = (field) => `%{${field}:,.${digits}~g}`;
  const reading = lower ? `${shown("customdata[0]")} to ${shown("customdata[1]")}` : `${shown("y")}%{text}`;
  const hover = name && {
    name: escaped(name),
    hovertemplate: reading,
    text: along(parts, (i) => (layer.state && layer.state[i] !== "normal" ? `, ${words(layer.state[i])}` : " ")),
    customdata: lower && along(parts, (i) => [lower[i], upper[i]]),
  };
  const drawn = (parts, mode) => ({
    x: x(parts),
    y: along(parts, (i) => value[i]),
    mode,
    line: { color, width, dash },
    marker: { color, size: dots ?? 3 },
  });
  const alone = dots || dash ? [] : parts.filter((part) => part.length === 1);
  return [
    { ...drawn(parts, dots ? "markers" : "lines"), ...(hover || { hoverinfo: "skip" }) },
    { ...drawn(alone, "markers"), hoverinfo: "skip" },
  ];
}

const lowest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const highest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const known = (values = []) => values.filter((value) => value != null);

/** The axis takes in the values and limits. The band's widest moments, as while learning, may be cut off. */
function valueAxis({ layers, limits = [] }) {
  const values = layers.flatMap(({ band, value, lower, upper, dash }) =>
    band ? [] : known(dash || !lower ? value : [...lower, ...upper]),
  );
  const [low, high] = [lowest([...values, ...limits]), highest([...values, ...limits])];
  const widths = layers.flatMap(({ band, lower, upper }) => (band ? upper.map((top, i) => top - lower[i]) : []));
  const margin = Math.max(high - low, Float64Array.from(widths).sort()[widths.length >> 1] || 0);
  const digits = Math.ceil(Math.log10(Math.max(-low, high) / (high - low))) + 3;
  const clip = margin > 0 ? { clipmin: low - margin, clipmax: high + margin } : {};
  // Beyond its prefixes plotly would raise the exponent with a style, which the page's policy forbids.
  const exponentformat = Math.abs(Math.log10(Math.max(-low, high, margin))) < 14 ? "SI" : "e";
  const axis = {
    autorangeoptions: { ...clip, include: limits },
    exponentformat,
    minexponent: 4,
    separatethousands: true,
  };
  return [axis, Math.min(15, Math.max(4, Number.isFinite(digits) ? digits : 6))];
}

/** `shades` and `bars` are spans of time, and `marks` are times. A row has `layers`, and may have `limits`. */
function figure({ from, to, rows, shades = [], bars = [], marks = [] }) {
  const inner = rows.reduce((sum, row) => sum + row.height + ROW_GAP, -ROW_GAP);
  const top = rows[0].title ? ROW_GAP : 8;
  const axis = { gridcolor: colour("grid"), zeroline: false };
  const rule = (name, more) => ({ type: "line", line: { color: colour(name), width: 1.2, dash: "dash" }, ...more });
  const during = ([start, end]) => ({ x0: plotTime(start), x1: plotTime(end), yref: "paper", y0: 0, y1: 1 });
  const inView = (spans) => spans.filter(([start, end]) => end >= from && start <= to).map(during);
  const filled = (name) => ({ type: "rect", fillcolor: colour(name), line: { color: colour(name), width: 1 } });
  const layout = {
    height: top + inner + AXIS_HEIGHT,
    margin: { l: 52, r: 14, t: top, b: AXIS_HEIGHT, pad: 4 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "x unified",
    hoversubplots: "axis",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("edge"), font: { color: colour("text") } },
    xaxis: {
      ...axis,
      type: "date",
      range: [from, to].map(plotTime),
      anchor: `y${rows.length}`,
      tickangle: 0,
      hoverformat: "%-d %b, %H:%M:%S",
      spikethickness: -2,
      spikecolor: colour("muted"),
    },
    annotations: [],
    shapes: [
      ...inView(shades).map((span) => ({ ...span, ...filled("red-wash"), layer: "below" })),
      ...inView(bars).map((span) => ({ ...span, ...filled("violet"), y1: 5 / inner })),
      ...inView(marks.map((time) => [time, time])).map((span) => rule("amber", span)),
    ],
  };
  let above = 0;
  const data = rows.flatMap((row, i) => {
    const [yaxis, [scale, digits]] = [`y${i + 1}`, valueAxis(row)];
    const domain = [Math.max(0, 1 - (above + row.height) / inner), 1 - above / inner];
    above += row.height + ROW_GAP;
    layout[`yaxis${i ? i + 1 : ""}`] = { ...axis, ...scale, domain, fixedrange: true, automargin: true, ...row.axis };
    const corner = { xref: "paper", yref: "paper", x: 0, y: domain[1], xanchor: "left", yanchor: "bottom" };
    if (row.title) layout.annotations.push({ ...corner, text: row.title, showarrow: false });
    for (const y of row.limits ?? [])
      layout.shapes.push(rule("red", { xref: "paper", x0: 0, x1: 1, yref: yaxis, y0: y, y1: y }));
    const drawn = row.layers.flatMap((layer) => traces(layer, digits)).filter((trace) => trace.x.length);
    return (drawn.length ? drawn : [{ x: [], y: [] }]).map((trace) => ({ type: "scatter", yaxis, ...trace }));
  });
  return { data, layout, config: { displayModeBar: false, doubleClick: false, showTips: false } };
}

/** The time that was last clicked on a chart, or reached with the arrow keys. */
let pickedTime = null;

class TimeChart extends HTMLElement {
  #config;
  #drawn;
  #held = false;
  #pressed;
  #frame = document.createElement("div");
  #spoken = Object.assign(document.createElement("p"), { className: "spoken", ariaLive: "polite" });
  #resizing = new ResizeObserver(() => this.#draw());

  set config(config) {
    this.#config = config;
    this.style.minHeight = `${config.rows.reduce((sum, row) => sum + row.height + ROW_GAP, 8 + AXIS_HEIGHT - ROW_GAP)}px`;
    this.#draw();
  }

  get config() {
    return this.#config;
  }

  connectedCallback() {
    this.replaceChildren(this.#frame, this.#spoken);
    this.#resizing.observe(this);
    this.onkeydown = (event) => this.#press(event);
    this.onpointerdown = (event) => {
      [this.#held, this.#pressed] = [true, event];
      for (const type of ["pointerup", "pointercancel"])
        addEventListener(type, () => (this.#held = false), { once: true });
    };
    // plotly times a double click by when its handlers run, so a busy page loses it. The browser's count holds.
    this.onmousedown = ({ detail, button, clientX }) => {
      const release = (event) => Math.abs(event.clientX - clientX) < LEAST_DRAG && zoom(this.#config, 2);
      if (detail === 2 && button === 0) addEventListener("mouseup", release, { once: true });
    };
    // plotly takes every swipe for a zoom, but one that goes up or down must scroll the page.
    const isScroll = ({ touches: [{ clientX, clientY }] }) =>
      Math.abs(clientY - this.#pressed.clientY) > Math.abs(clientX - this.#pressed.clientX);
    const keepDefault = (event) => {
      if (event.type === "touchend" && event.cancelable) event.preventDefault(); // or a tap counts twice
      event.preventDefault = () => {};
    };
    for (const type of ["touchstart", "touchend"]) this.addEventListener(type, keepDefault, true);
    this.addEventListener("touchmove", (event) => isScroll(event) && event.stopPropagation(), true);
  }

  disconnectedCallback() {
    this.#resizing.disconnect();
    if (this.#drawn) Plotly.purge(this.#frame);
    this.#drawn = null;
  }

  /** Not in the middle of a drag, and not if nothing has changed, since either would end what the reader does. */
  async #draw() {
    const loaded = await (library ??= loadLibrary()).catch(() => null);
    if (!loaded) return void ((library = null), (this.#frame.textContent = "The chart library did not load."));
    const [width, isNew] = [this.clientWidth, !this.#drawn];
    const wanted = JSON.stringify([this.#config, width, utc, colour("text")]);
    if (!width || this.#held || wanted === this.#drawn) return;
    this.#drawn = wanted;
    if (isNew) this.#frame.replaceChildren();
    const { data, layout, config } = figure(this.#config);
    await Plotly.react(this.#frame, data, { ...layout, width }, config);
    if (!isNew || !this.#frame.on) return;
    this.#frame.on("plotly_click", ({ points: [point] }) => (pickedTime = fromPlotTime(point.x)));
    this.#frame.on("plotly_doubleclick", () => this.#pressed.pointerType === "touch" && zoom(this.#config, 2));
    this.#frame.on("plotly_relayout", ({ "xaxis.range[0]": start, "xaxis.range[1]": end }) => {
      if (start && end) showSpan(fromPlotTime(start), fromPlotTime(end));
    });
  }

  #press(event) {
    const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (side && event.shiftKey) pan(this.#config, side);
    else if (side) this.#step(side);
    else if ("+=-".includes(event.key)) zoom(this.#config, event.key === "-" ? 2 : 0.5);
    else return;
    event.preventDefault();
  }

  /** Hover over the next point, and say what that shows. */
  #step(side) {
    const { from, to, rows } = this.#config;
    const times = rows[0].layers
      .flatMap((layer) => (layer.name && !layer.dash ? layer.time : []))
      .filter((time) => time >= from && time <= to)
      .sort((a, b) => side * (a - b));
    if (!times.length || !this.#drawn) return;
    pickedTime = times.find((time) => pickedTime != null && side * (time - pickedTime) > 0) ?? times[0];
    Plotly.Fx.hover(this.#frame, { xval: zoned(pickedTime).getTime() }, "xy");
    const said = () => [...this.querySelectorAll(".hoverlayer text")].map((text) => text.textContent).join("; ");
    setTimeout(() => (this.#spoken.textContent = said()), 100); // plotly hovers at most every 50 ms
  }
}

customElements.define("time-chart", TimeChart);
