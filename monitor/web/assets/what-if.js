// What would have alerted under another rule, going by the scores that are kept. A test compares it with the engine.

const WHAT_IF_HISTORY = 30 * DAY;
const HELD_BACK = ["too_small", "wrong_direction"];
const DIRECTIONS = [
  ["both", "Up or down"],
  ["up", "Up only"],
  ["down", "Down only"],
];

/** A point's score under `wanted`. One that a rule held back is stored as 1, so its band must stand in. */
function rescored(point, present, wanted) {
  const departure = point.value - point.expected;
  const side = { up: 1, down: -1 }[wanted.direction] ?? 0;
  if (
    departure * side < 0 ||
    Math.abs(departure) < Math.max(wanted.absolute, wanted.relative * Math.abs(point.expected))
  )
    return 0;
  const byBand = departure / ((departure > 0 ? point.upper : point.lower) - point.expected) || 0;
  const heldBack = HELD_BACK.includes(point.state) || (point.state === "muted" && wanted.unmutes);
  if (!heldBack && ["feedback", "muted"].includes(point.state)) return 0;
  return ((heldBack ? Math.max(1.001, byBand) : point.score) * wanted.sensitivity) / present.sensitivity;
}

/** The spans that would have alerted. `real` has those that did: a gap in the points does not end one of them. */
function simulate({ points, step }, real, present, wanted) {
  const calmDay = Math.max(86_400_000, step);
  const quiet = Math.min(Math.max(constants.quiet_time, (constants.quiet_points - 1) * step), calmDay);
  const alerts = [];
  let open = null;
  points.time.forEach((time, i) => {
    const before = points.time[i - 1];
    const unbroken = points.joined[i] || real.some(([start, end]) => start <= before && time <= end);
    if (open && !unbroken && (!open.firing || time - before > quiet)) open = null;
    if (open?.calmSince != null && time - open.calmSince > quiet) open = null;
    const score = rescored(rowOf(points, i), present, wanted);
    if (score > 1) open ??= { start: time, peak: 0 };
    if (!open) return;
    if (score > constants.calm) Object.assign(open, { end: time, calmSince: null, peak: Math.max(open.peak, score) });
    else if (open.firing) open.calmSince ??= time;
    else open = null;
    if (score > 1 && !open.firing && time - open.start >= wanted.hold) {
      open.firing = true;
      alerts.push(open);
    }
  });
  return alerts;
}

/** The settings in the address, laid over the series' own; null while one of them is not valid. */
function wantedTuning({ tuning, presets }) {
  const given = (name) => route[name] ?? tuning[name];
  const [sensitivity, absolute, relative] = ["sensitivity", "absolute", "relative"].map((name) => Number(given(name)));
  const wanted = {
    sensitivity,
    absolute,
    relative,
    direction: given("direction"),
    for: given("for"),
    hold: parseDuration(given("for")),
  };
  const valid =
    sensitivity > 0 && sensitivity <= 1000 && [absolute, relative, wanted.hold].every((n) => n >= 0 && n < Infinity);
  if (!valid || !DIRECTIONS.some(([name]) => name === wanted.direction)) return null;
  const lines = [
    sensitivity !== tuning.sensitivity && `sensitivity: ${sensitivity}`,
    wanted.direction !== tuning.direction && `direction: ${wanted.direction}`,
    wanted.hold !== parseDuration(tuning.for) && `for: ${wanted.for}`,
    (absolute !== tuning.absolute || relative !== tuning.relative) &&
      `min_deviation: {absolute: ${absolute}, relative: ${relative}}`,
  ].filter(Boolean);
  return { ...wanted, lines, unmutes: lines.length > 0 && presets.length > 0 };
}

function ruleText(key, lines) {
  const matcher = matcherFor(...splitKey(key));
  const escape = (c) => `\\U${c.codePointAt(0).toString(16).padStart(8, "0")}`;
  const unprintable = /[\p{C}\u2028\u2029]/gu;
  const scalar = matcher.match(unprintable)
    ? quoted(matcher).replace(unprintable, escape)
    : `'${matcher.replaceAll("'", "''")}'`;
  return ["rules:", `  - match: ${scalar}`, ...lines.map((line) => `    ${line}`), ""].join("\n");
}

/** Pages that are served over plain HTTP have no `navigator.clipboard`. */
function copyRule() {
  getSelection().selectAllChildren(document.querySelector("pre.rule"));
  say(document.execCommand("copy") ? "The rule is copied." : "The rule is selected; copy it with the keyboard.");
  render();
}

/** The panel, and the spans to mark on the chart. */
function whatIf(detail) {
  const end = latestTime() + MINUTE;
  const history = use("what-if", "series/chart", {
    series: detail.series,
    source: detail.source,
    start: Math.max(0, end - WHAT_IF_HISTORY),
    end,
  });
  const wanted = wantedTuning(detail);
  const setting = (label, name, more) =>
    field(
      label,
      h("input", {
        value: String(route[name] ?? detail.tuning[name]),
        inputmode: "decimal",
        ...more,
        oninput: (event) => event.target.value && go({ [name]: event.target.value }, true),
      }),
    );
  const settings = h(
    "div",
    { class: "settings" },
    setting("Sensitivity", "sensitivity"),
    field(
      "Direction",
      select(route.direction ?? detail.tuning.direction, DIRECTIONS, (direction) => go({ direction }, true)),
    ),
    setting("For at least", "for", { inputmode: "text" }),
    setting("Least deviation", "absolute"),
    setting("Least deviation, as a share", "relative"),
  );
  if (!wanted || !history.data) {
    const advice =
      "Sensitivity is above 0 and at most 1000, deviations are numbers, and a duration is written like 5m.";
    return {
      bars: [],
      panel: card("What if", settings, wanted ? placeholder(history) : h("p", { class: "empty error" }, advice)),
    };
  }
  const { time } = history.data.points;
  const charted = (incident) =>
    incident.kind === "anomaly" && time.some((at) => at >= spanOf(incident)[0] && at <= spanOf(incident)[1]);
  const real = detail.incidents.filter(charted);
  const alerts = simulate(history.data, real.map(spanOf), detail.tuning, wanted);
  const overlap = (alert, incident) => alert.start <= spanOf(incident)[1] && alert.end >= spanOf(incident)[0];
  const rows = [
    ...real.map((incident) => ({
      ...incident,
      peak: incident.peak_score,
      effect: alerts.some((alert) => overlap(alert, incident)) ? "still alerts" : "no longer alerts",
    })),
    ...alerts
      .filter((alert) => !real.some((incident) => overlap(alert, incident)))
      .map(({ start, end, peak }) => ({ id: start, starts_at: start, ends_at: end, peak, effect: "new alert" })),
  ].sort(REPORT_ORDERS.newest);
  const tally = (effect) => count(rows.filter((row) => row.effect === effect).length);
  const showRow = (row) => () => (
    showSpan(...spanAround(row, history.data.step)),
    document.querySelector("time-chart").scrollIntoView({ block: "center" })
  );
  const columns = [
    ["Began", (row) => moment(row.starts_at), "tight"],
    ["Lasted", lasted, "tight labelled"],
    ["Peak score", (row) => scoreText(row.peak), "number labelled"],
    [
      "With this rule",
      (row) => pill({ "new alert": "added", "still alerts": "warning" }[row.effect] ?? "quiet", row.effect),
    ],
    ["Chart", (row) => button("Show", showRow(row)), "tight"],
  ];
  const panel = card(
    "What if",
    settings,
    h(
      "p",
      { class: "result", role: "status" },
      h("strong", {}, `${plural(alerts.length, "alert")} instead of ${count(real.length)}: `),
      `${tally("no longer alerts")} gone, ${tally("new alert")} new.`,
    ),
    note(
      time.length > 0 && `An estimate from ${plural(time.length, "kept point")} since ${timeText(time[0])}. `,
      live &&
        "Away from incidents only the highest score of each half day is kept, so a looser rule may alert more than this.",
    ),
    rows.length > 0 && pagedTable("effects", 5, columns, rows),
    wanted.lines.length > 0 &&
      h(
        "div",
        { class: "copy", key: "copy" },
        h("pre", { class: "rule" }, ruleText(detail.series, wanted.lines)),
        button("Copy rule", copyRule),
        note("Put it after your other rules, and reload the monitor."),
      ),
  );
  return { panel, bars: alerts.map(({ start, end }) => [start, end]) };
}
