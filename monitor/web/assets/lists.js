// The views that are lists: incidents, series, silences, and what has been sent and said.

const heading = (text, ...more) => h("div", { class: "heading", key: "heading" }, h("h1", {}, text), more);
const panel = (label, ...content) => h("section", { class: "card", key: label, "aria-label": label }, content);

/** What an alert last said, with its time: the series may have gone on from there. */
function lastReading(incident, timed = true) {
  const { kind, at, summary, series, reaches_at, shape } = incident;
  if (!summary) return "It began before this replay.";
  const when = timed && at ? `At ${timeText(at)}: ` : "";
  if (shape === "forecast" && reaches_at)
    return `${when}${valueText(incident)}, and forecast to reach its limit at about ${timeText(reaches_at)}.`;
  if (kind !== "anomaly" || incident.lower == null || Object.keys(incident.contributors).length)
    return [when, sentence(summary, series)];
  return `${when}${valueText(incident)}, where ${bandText(incident)} was expected.`;
}

const incidentCell = (i) => [
  seriesLink(i, { incident: i.id }),
  h("p", {}, h("b", {}, `${whatHappened(i)}. `), lastReading(i)),
];
const INCIDENT_COLUMNS = [
  ["Incident", incidentCell, "main"],
  ["Severity", severityPills, "tight"],
  ["Began", (i) => moment(i.starts_at), "tight"],
  ["Outcome", outcome, "tight"],
  ["Peak score", (i) => scoreText(i.peak_score), "number labelled"],
];

function incidentsView() {
  const shown = route.status ?? (live ? "firing" : null);
  const orders = [
    ["gravity", "Most severe"],
    ["newest", "Newest"],
    ["peak", "Highest score"],
  ];
  if (live && shown === "resolved") orders.unshift(...orders.splice(1, 1));
  const choices = [...(live ? [] : [[null, "All"]]), ["firing", "Open"], ["resolved", "Ended"]];
  const choice = ([name, text]) => toggle(text, name === shown, () => go({ status: name, offset: null }));
  const none = route.q ? "No incident matches." : shown === "firing" ? "No incident is open." : "There is none.";
  return [
    heading("Incidents"),
    !live &&
      report.incidents.length < report.summary.incidents &&
      leftOut(report.incidents.length, report.summary.incidents, "incident", "those of the gravest problems"),
    listTools("Search incidents", orders, ["offset"], joined("Status", choices.map(choice))),
    panel(
      "Incidents",
      pagedList({
        slot: "offset",
        path: "incidents",
        parameters: { status: shown, q: route.q, sort: route.sort },
        limit: 25,
        none,
        draw: (items) => table(INCIDENT_COLUMNS, items),
      }),
    ),
  ];
}

const leftOut = (kept, total, noun, which) =>
  note(`The report holds ${count(kept)} of ${plural(total, noun)}: ${which}.`);
const statePill = (line) => pill(line.firing && line.state !== "no_data" ? "firing" : line.state);

const SERIES_COLUMNS = live
  ? [
      ["Series", seriesLink, "main"],
      ["State", statePill, "tight"],
      ["Recent", sparkline, "tight wide"],
      ["Value", valueText, "number labelled"],
      ["Expected", bandText, "number labelled"],
      ["Score", (line) => scoreText(line.score), "number labelled"],
    ]
  : [
      ["Series", seriesLink, "main"],
      ["Season", (line) => (line.model ? seasonText(line.model.seasons) : "–"), "tight wide"],
      ["Shape", sparkline, "tight wide"],
      ["Points", (line) => count(line.scored), "number labelled"],
      ["Incidents", (line) => count(line.incident_count), "number labelled"],
      ["Highest score", (line) => scoreText(line.score), "number labelled"],
    ];

function seriesListView() {
  const orders = live
    ? [
        ["score", "Firing, then score"],
        ["name", "Name"],
        ["value", "Value"],
      ]
    : [
        ["gravity", "Most severe"],
        ["noise", "Noisiest"],
        ["score", "Highest score"],
        ["name", "Name"],
      ];
  const counts = Object.entries(
    live ? { firing: status()?.firing_series, ...status()?.states } : { alerted: null, firing: null, learning: null },
  );
  const states = counts
    .filter(([state, n]) => n !== 0 || state === route.state)
    .map(([state, n]) => [state, capital(words(state)) + (n == null ? "" : ` (${count(n)})`)]);
  return [
    heading("Series"),
    !live &&
      report.series.length < report.summary.series &&
      leftOut(
        report.series.length,
        report.summary.series,
        "series",
        "those of the gravest problems, the noisiest, then the highest-scoring",
      ),
    listTools(
      "Search series",
      orders,
      ["offset"],
      field(
        "State",
        select(route.state ?? "", [["", "Any"], ...states], (state) => go({ state, offset: null })),
      ),
    ),
    panel(
      "Series",
      pagedList({
        slot: "offset",
        path: "series",
        parameters: { q: route.q, state: route.state, sort: route.sort },
        limit: 25,
        draw: (lines) => table(SERIES_COLUMNS, lines),
        none: route.q || route.state ? "No series matches." : "No point has arrived yet.",
      }),
    ),
  ];
}

const matcherLink = (matcher) =>
  link({ view: "series", q: /[{*]/.test(matcher) ? matcher : `${matcher}{}` }, h("code", {}, breakable(matcher)));

const SILENCE_COLUMNS = [
  ["Matcher", (s) => [matcherLink(s.matcher), h("p", {}, s.comment)], "main"],
  ["State", (s) => (ms(s.starts_at) > now() ? pill("learning", "scheduled") : pill("quiet", "in force")), "tight"],
  ["From", (s) => moment(s.starts_at), "tight labelled"],
  ["Until", (s) => moment(s.ends_at), "tight labelled"],
  ["Action", (s) => removal("End", "silence", "silences", s, s.matcher), "tight"],
];

function noticeLink({ series, at, url, problem, title }) {
  if (series) return seriesLink({ series }, { from: ms(at) - HOUR, to: ms(at) + HOUR });
  return url ? link({ problem }, breakable(title)) : breakable(title);
}

const NOTICE_COLUMNS = [
  ["Notification", (n) => [noticeLink(n), h("p", {}, n.why)], "main"],
  ["Receiver", (n) => n.receiver, "tight"],
  ["Outcome", (n) => outcomePill(n.outcome), "tight"],
  ["Time", (n) => moment(n.at), "tight"],
];

/** The verdicts on the alerts of one problem were given as one. */
const asGiven = (verdicts) =>
  [...grouped(verdicts, (v) => v.problem ?? v.id).values()].map((own) => ({ ...own[0], alerts: own.length }));

function verdictSubject(v) {
  if (v.problem)
    return link(
      { problem: v.problem },
      v.alerts ? `A whole problem of ${plural(v.alerts, "alert")}` : "A whole problem",
    );
  return v.incident ? seriesLink(v, { incident: v.incident }) : matcherLink(v.series);
}

const VERDICT_COLUMNS = [
  [
    "About",
    (v) => [
      verdictSubject(v),
      h("p", {}, v.comment, v.peak_score == null && " Nothing unusual was seen, so it changes nothing."),
    ],
    "main",
  ],
  ["Verdict", (v) => pill({ useful: "normal", missed: "warning" }[v.verdict] ?? "quiet", v.verdict), "tight"],
  ["Time", (v) => moment(v.at), "tight"],
  [
    "Action",
    (v) => removal("Withdraw", "verdict", "feedback", v, `${v.verdict}: ${v.problem ? "the whole problem" : v.series}`),
    "tight",
  ],
];

const CHANGE_COLUMNS = [
  ["Change", (c) => [c.note, h("p", {}, matcherLink(c.matcher))], "main"],
  ["Time", (c) => moment(c.at), "tight"],
  live && ["Action", (c) => removal("Withdraw", "change", "changes", c, c.note), "tight"],
];

const newestFirst = (items) => items.toSorted(descending((item) => ms(item.at)));

function wholeList(path, name, columns, none, arrange = (items) => items) {
  const query = use(name, path);
  const items = newestFirst(arrange(query.data?.[name] ?? []));
  return placeholder(query) ?? (items.length ? pagedTable(name, 10, columns, items) : empty(none));
}

const silencesView = () => [
  heading(
    "Silences",
    button("New silence", () => silence(""), { class: "primary" }),
  ),
  panel("Silences", wholeList("silences", "silences", SILENCE_COLUMNS, "Nothing is silenced.")),
];

const activityView = () => [
  heading(
    "Activity",
    button("Mark a change", () => markChange("")),
  ),
  card("Notifications", wholeList("notifications", "notifications", NOTICE_COLUMNS, "None yet.")),
  card(
    "Verdicts",
    wholeList(
      "feedback",
      "verdicts",
      VERDICT_COLUMNS,
      "None yet. Mark an incident as useful or wrong on its page.",
      asGiven,
    ),
  ),
  card("Changes", wholeList("changes", "changes", CHANGE_COLUMNS, "None is marked.")),
];
