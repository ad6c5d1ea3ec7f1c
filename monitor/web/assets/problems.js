// The front page, and one problem's story.

const CHANGE_LEAD = 2 * HOUR;
const OVERLAID = 8;
const PROBLEM_ORDERS = [
  ["gravity", "Most severe"],
  ["newest", "Newest"],
  ["size", "Most series"],
];

/** A replay with no receivers has nothing to say of them. */
const TELLS = live || report.problems.some(({ notified }) => Object.keys(notified).length);
const TOLD = live ? "Told" : "Would tell";

function told({ notified }, none = "nobody") {
  const each = ([receiver, how]) =>
    h("span", { class: "told" }, receiver !== "trial" && receiver && `${receiver} `, outcomePill(how));
  return Object.keys(notified).length ? Object.entries(notified).map(each) : pill("quiet", none);
}

/** A lone alert's title is one reading, which would pass for the present one. */
function headline({ title, size, members: [first] }) {
  const isReading =
    size === 1 && ["anomaly", "limit"].includes(first?.kind) && /^[^:]*:.*, expected |^Limit /.test(title);
  return isReading ? [`${whatHappened(first)}: `, seriesName(first)] : breakable(title);
}

const placeText = ({ __name__: name, ...rest }) =>
  breakable([name, ...Object.entries(rest).map((pair) => pair.join("="))].filter(Boolean).join(", "));
const placeSearch = ({ __name__: name, ...rest }) =>
  name?.endsWith(".*") ? name : matcherFor(name, Object.entries(rest));

/** What its first alert last said, with the time of that; or where to look. */
function subtitle({ size, suspects: [suspect], members: [first] }) {
  if (size === 1) return first?.at && first.kind !== "no_data" && h("p", {}, lastReading(first));
  return suspect && h("p", {}, "Suspect: ", h("b", {}, placeText(suspect.labels)));
}

const PROBLEM_COLUMNS = [
  ["Severity", severityPills, "tight"],
  ["Problem", (p) => [h("a", { class: "title", href: address({ problem: p.id }) }, headline(p)), subtitle(p)], "main"],
  ["Series", (p) => count(p.size), "number labelled"],
  ["Began", (p) => moment(p.starts_at), "tight"],
  ["Outcome", outcome, "tight"],
  TELLS && [TOLD, told, "tight labelled"],
];

const problemList = (slot, parameters, limit, none) =>
  pagedList({
    slot,
    path: "problems",
    parameters: { q: route.q, sort: route.sort, ...parameters },
    limit,
    draw: (problems) => table(PROBLEM_COLUMNS, problems),
    none: route.q ? "No problem matches." : none,
  });

/** A tile for each place, with all the harm done there. It leads to its problem, or else to its series. */
function hurtTiles(harms) {
  function tile([key, own]) {
    const [{ labels, problem, severity }] = own;
    const place = link(problem ? { problem } : { view: "series", q: placeSearch(labels) }, placeText(labels));
    const lines = own.map(({ worst }) => h("p", {}, capital(worst.replace(/^is /, ""))));
    return h("li", { key, class: severity }, place, lines);
  }
  const places = grouped(harms, ({ labels }) => JSON.stringify(labels));
  const tiles = h("ul", { class: "hurt" }, [...places].slice(0, 12).map(tile));
  const basis = note("Each figure is the worst since its series last left the expected range.");
  return harms.length > 0 && card("Who is hurt, at worst", tiles, basis);
}

function problemsView() {
  const state = status();
  const slight = state?.severities.info ?? 0;
  const calm =
    !state || state.troubles.length || outage()
      ? "No open problem is known, but the monitor is in trouble. This is no all-clear."
      : state.series === state.states.learning
        ? "No series is judged yet, so this is no all-clear."
        : `No ${slight ? "warning or critical " : ""}problem is open.`;
  const figure = (n, parameters) => link({ view: "series", ...parameters }, count(n));
  const notices = use("notices", "notifications").data?.notifications ?? [];
  const held = notices.some(({ outcome, at }) => outcome === "verdict" && ms(at) > latestTime() - DAY);
  const info = route.q || route.info ? null : false;
  return [
    heading(
      "Problems",
      state &&
        facts(
          [
            ["Series", figure(state.series)],
            ["Firing", figure(state.firing_series, { state: "firing" })],
            ["Still learning", figure(state.states.learning, { state: "learning" })],
            ["Latest point", state.latest_point ? moment(state.latest_point, true) : "none yet"],
          ],
          "figures",
        ),
    ),
    hurtTiles(state?.hurt ?? []),
    held && note(link({ view: "activity" }, "In the last day, verdicts have held back alerts.")),
    listTools(
      "Search problems",
      PROBLEM_ORDERS,
      ["open", "ended"],
      button(
        `Show info${slight ? ` (${count(slight)} open)` : ""}`,
        () => go({ info: route.info ? null : 1, open: null, ended: null }),
        { key: "info", "aria-pressed": String(info === null) },
      ),
    ),
    card("Open", problemList("open", { status: "firing", info }, 20, calm)),
    card(
      "Recent",
      problemList("ended", { status: "resolved", info, sort: route.sort ?? "ended" }, 10, "None has ended lately."),
    ),
  ];
}

/** All that its series share; if that is nothing, their names. */
function scopeMatcher({ scope, members }) {
  const labels = Object.entries(scope).filter(([label]) => label !== "__name__");
  const names = [...new Set(members.map((member) => literal(splitKey(member.series)[0])))];
  return matcherFor(scope.__name__, labels) || `{__name__=~${quoted(names.join("|"))}}`;
}

/** The most likely first. Each leads to its series. */
function suspects({ suspects, share, slice }) {
  const change = share?.direction === "down" ? "loss" : "rise";
  const damage = share && `${Math.round(100 * share.share)}% of the ${change} in ${share.metric} that alerted is here.`;
  const item = ({ labels, why }, place) =>
    h(
      "li",
      {},
      link({ view: "series", q: placeSearch(labels) }, placeText(labels)),
      h("p", {}, breakable(why)),
      !place && damage && h("p", { class: "share" }, breakable(damage)),
    );
  return [
    h("ol", { class: "suspects" }, suspects.map(item)),
    note(slice && `The problem is in ${slice}. `, "The figures are from when the suspects were last ranked."),
  ];
}

function story(problem, members, changes) {
  const [first, second] = members;
  const lead = second && ms(second.starts_at) - ms(first.starts_at);
  const later = members.length > 1 && ms(members.at(-1).starts_at) - ms(first.starts_at);
  const leader = lead > 0 && first.series === problem.first && first;
  const together = `${plural(problem.size, "series")} ${first?.kind === "no_data" ? "stopped" : "moved"} ${later > 0 ? `within ${durationText(later)}` : "together"}.`;
  const steps = [
    ...changes.map((change) => [change.at, "change", h("b", {}, "Change: "), change.note]),
    leader
      ? [
          leader.starts_at,
          "alert",
          seriesLink(leader, { incident: leader.id }),
          ` moved first, ${durationText(lead)} before the next.`,
        ]
      : problem.size > 1
        ? [first.starts_at, "alert", together]
        : first && [first.at ?? first.starts_at, "alert", lastReading(first, false)],
    leader && problem.size > 1 && [second.starts_at, "alert", `${count(problem.size - 1)} more followed.`],
    ...(problem.notifications ?? [])
      .slice(0, 8)
      .toReversed()
      .map((n) => [
        n.at,
        "notice",
        n.receiver && `${n.receiver} `,
        outcomePill(n.outcome),
        " ",
        breakable(n.why || n.title),
      ]),
    problem.ends_at && [problem.ends_at, "end", `${capital(outcome(problem))}.`],
  ];
  const step = ([time, kind, ...text]) => h("li", { class: kind }, moment(time, true), h("div", {}, text));
  const inOrder = steps.filter(Boolean).sort((a, b) => ms(a[0]) - ms(b[0]));
  return h("ol", { class: "story" }, inOrder.map(step));
}

/** One chart for each metric, the suspect's first. Related series, which did not alert, are grey. */
function metricCharts(problem, span, marks) {
  const alerted = grouped(
    problem.members.filter(({ kind }) => kind !== "pipeline"),
    (member) => member.series,
  );
  const { source } = problem.members[0] ?? {};
  const items = [
    ...[...alerted.values()].map(([first]) => first),
    ...problem.related.map((series) => ({ series, source })),
  ];
  const suspect = Object.entries(problem.suspects[0]?.labels ?? {}).map(String);
  const isSuspect = ({ id, series }) =>
    Boolean(id) && suspect.every((label) => splitKey(series)[1].map(String).includes(label));
  const metrics = [
    ...grouped(items.toSorted(descending((item) => +isSuspect(item))), (item) => splitKey(item.series)[0]),
  ];

  /** A label keeps its colour from chart to chart, unless another line of the chart has that already. */
  const hueOf = new Map();
  function colours(labels) {
    const earlier = labels.map((label) => hueOf.get(label));
    const hues = earlier.map((hue, i) => (earlier.indexOf(hue) < i ? null : hue));
    labels.forEach((label, i) => {
      hues[i] ??= [...Array(OVERLAID).keys()].find((hue) => !hues.includes(hue));
      if (!hueOf.has(label)) hueOf.set(label, hues[i]);
    });
    return hues.map((hue) => `series-${hue}`);
  }

  function draw([name, all]) {
    const shades = all.flatMap((item) => (alerted.get(item.series) ?? []).map(spanOf));
    const remark = (item) => !item.id && "moved without alerting";
    if (all.length === 1) return captioned({ ...all[0], remark: remark(all[0]) }, span, { shades, marks });
    const pairs = all.map((item) => splitKey(item.series)[1].map((pair) => pair.join("=")));
    const labels = pairs
      .slice(0, OVERLAID)
      .map((own) => own.filter((pair) => !pairs.every((other) => other.includes(pair))).join(" ") || "all");
    const items = colours(labels).map((hue, i) => ({ ...all[i], label: labels[i], colour: all[i].id ? hue : "edge" }));
    const entry = (item) =>
      h(
        "span",
        {},
        h("i", { class: item.colour }),
        link({ series: item.series, source, ...(item.id ? { incident: item.id } : span) }, item.label),
        remark(item),
      );
    const caption = [
      h("span", { class: "name" }, breakable(name)),
      all.length > OVERLAID && h("span", { class: "remark" }, `${OVERLAID} of ${all.length} series`),
      h("p", { class: "legend" }, items.map(entry)),
    ];
    const whole = shades.length
      ? [[lowest(shades.map(([start]) => start)), highest(shades.map(([, end]) => end))]]
      : [];
    return [caption, overlaidChart(name, items, span, { shades: whole, marks })];
  }
  return (
    metrics.length > 0 && card("Its series", timeBar(span, "Problem", problem), chartStack("charted", metrics, draw, 3))
  );
}

/** `id` is the problem's own, or that of one of its alerts. */
const useProblem = (id) => (live ? use(`problem ${id}`, idPath("problems", id)) : use("problem", "problem", { id }));

function problemView() {
  const query = useProblem(route.problem);
  if (placeholder(query)) return [heading("Problem"), panel("Problem", placeholder(query))];
  const problem = query.data;
  const members = problem.members.toSorted((a, b) => ms(a.starts_at) - ms(b.starts_at));
  const [start, end] = spanOf(problem);
  const keys = [...members.map((member) => member.series), ...problem.related];
  const near = (change) =>
    ms(change.at) >= start - CHANGE_LEAD && ms(change.at) <= end && keys.some((key) => changeCovers(change, key));
  const changes = (use("changes", "changes").data?.changes ?? []).filter(near);
  const isAbout = (v) =>
    [problem.id, ...problem.merged].includes(v.problem) || members.some(({ id }) => id === v.incident);
  const verdicts = asGiven((use("verdicts", "feedback").data?.verdicts ?? []).filter(isAbout));
  const [{ series, source, kind } = {}] = members;
  const step =
    series && kind !== "pipeline" ? use("step", "series/detail", { series, source }).data?.model?.step : null;
  const span = chosenSpan(spanAround(problem, parseDuration(step ?? "1m")));
  const hurt = hurtTiles(problem.hurt.map((harm) => ({ ...harm, severity: problem.severity })));
  const judged = members.some(({ kind }) => kind === "anomaly");
  return [
    heading(
      headline(problem),
      live &&
        h(
          "div",
          { class: "buttons" },
          judged && verdictButtons(problem.id),
          button("Silence", () => silence(scopeMatcher(problem))),
        ),
    ),
    facts(
      [
        ["Severity", severityPills(problem)],
        ["Outcome", outcome(problem)],
        ["Began", moment(problem.starts_at, true)],
        ["Series", count(problem.size)],
        !problem.ends_at && ["Open alerts", count(problem.firing)],
        problem.peak_score != null && ["Peak score", scoreText(problem.peak_score)],
        TELLS && [TOLD, told(problem)],
        verdicts.some((v) => v.problem) && ["Marked as", verdicts.findLast((v) => v.problem).verdict],
      ],
      "figures",
    ),
    problem.severity === "info" && note("It is too slight to tell people of, so only receivers that take info get it."),
    problem.size > 1 &&
      h("div", { class: "columns" }, problem.suspects.length > 0 && card("Suspects", suspects(problem)), hurt),
    metricCharts(
      problem,
      span,
      changes.map((change) => ms(change.at)),
    ),
    card("What happened", story(problem, members, changes)),
    card(
      "Alerts",
      members.length < problem.size && note(`The earliest and the most severe, of ${plural(problem.size, "series")}.`),
      pagedTable("alerts", 10, INCIDENT_COLUMNS, members),
    ),
    listed("Silences", "silences", SILENCE_COLUMNS, problem.silences),
    listed("Verdicts", "verdicts", VERDICT_COLUMNS, verdicts),
  ];
}
