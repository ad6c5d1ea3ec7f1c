// The first view: what is firing, and every series.

const SEARCH_DELAY = 150;
const CHARTS_IN_OVERVIEW = 4;

// Kept while a series is looked at, so that going back finds the lists as they were.
const searched = { q: "", state: null, offset: 0 };
const positions = { firing: { offset: 0 }, resolved: { offset: 0 }, notices: { offset: 0 } };

const NAME_COLUMN = ["Series", seriesLink];
const LIVE_COLUMNS = [
  NAME_COLUMN,
  ["State", (line) => pill(line.firing && line.state !== "no_data" ? "firing" : line.state), "tight"],
  ["Recent", sparkline, "tight wide"],
  ["Value", valueText, "number"],
  ["Expected range", bandText, "number wide"],
  ["Score", (line) => scoreText(line.score), "number"],
];
const REPORT_COLUMNS = [
  NAME_COLUMN,
  ["Season", (line) => (line.model ? seasonText(line.model.seasons) : "–"), "tight wide"],
  ["Shape", sparkline, "tight wide"],
  ["Points", (line) => count(line.scored), "number wide"],
  ["Incidents", (line) => count(line.incident_count), "number"],
  ["Highest score", (line) => scoreText(line.score), "number"],
];

function seriesCard(columns) {
  const list = pagedList(
    searched, 25,
    (page) => source.search({ ...searched, ...page }),
    ({ series }) => (series.length ? table(columns, series) : empty(searched.q || searched.state ? "No series matches." : "No series yet.")),
  );
  const search = (changes) => guarded(() => (Object.assign(searched, changes, { offset: 0 }), list.refresh()));
  let timer;
  const input = el("input", {
    type: "search", value: searched.q, maxlength: 1000, spellcheck: "false",
    placeholder: "Search names and labels: cpu host=a", "aria-label": "Search series",
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(() => search({ q: input.value }), SEARCH_DELAY);
    },
  });
  const filters = el("div", { class: "choices", role: "group", "aria-label": "State" });
  function offerStates(status) {
    const counts = Object.entries({ firing: status.firing, ...status.states });
    const offered = [[null, status.series], ...counts.filter(([state, n]) => n || state === searched.state)];
    const button = ([state, n]) => el(
      "button",
      { "aria-pressed": String(state === searched.state), onclick: () => (search({ state }), offerStates(status)) },
      `${words(state ?? "all")} `, el("small", {}, count(n)),
    );
    show(filters, offered.map(button));
  }
  const element = card("Series", el("div", { class: "tools" }, input, filters), list.element);
  return { element, refresh: list.refresh, offerStates };
}

function firingItem(incident) {
  const pipeline = incident.kind === "pipeline";
  return el(
    "li", { class: "alarmed" },
    el(
      "div", { class: "text" },
      pipeline ? el("span", { class: "name" }, "The monitor's pipeline") : seriesLink(incident),
      el("p", {}, shortSummary(incident)),
    ),
    incident.spark.length > 1 && sparkline(incident),
    el(
      "div", { class: "aside" },
      el("div", {}, incident.silenced && pill("quiet", "silenced"), pill(incident.severity)),
      el("span", {}, "since ", moment(incident.starts_at)),
    ),
  );
}

function endedItem(incident) {
  return el(
    "li", {},
    el("div", { class: "text" }, incident.kind === "pipeline" ? incident.summary : seriesLink(incident, incident.id)),
    el(
      "div", { class: "meta" },
      pill("quiet", words(incident.shape ?? incident.kind)), moment(incident.starts_at), el("span", {}, incidentOutcome(incident)),
    ),
  );
}

function incidentList(status, limit, kind, item, none) {
  return pagedList(
    positions[status], limit,
    (page) => source.incidents({ status, ...page }),
    ({ incidents }) => (incidents.length ? el("ul", { class: kind }, incidents.map(item)) : empty(none)),
  );
}

function liveOverview() {
  const [head, silenced, notices] = [stack(), stack(), el("div")];
  const series = seriesCard(LIVE_COLUMNS);
  const firing = incidentList("firing", 10, "items firing-list", firingItem, "Nothing is firing.");
  const ended = incidentList("resolved", 6, "items", endedItem, "No incident has ended yet.");
  const refreshNotices = refresher(source.notifications, ({ notifications }) =>
    show(notices, notifications.length ? pagedItems(positions.notices, 6, notifications, noticeList) : empty("None yet.")));
  const refreshSilences = refresher(source.silences, ({ silences }) =>
    show(silenced, silences.length > 0 && card("Silences", silenceTable(silences))));
  return {
    content: [
      head, card("Firing", firing.element), series.element,
      el("div", { class: "columns" }, card("Recently ended", ended.element), card("Notifications", notices)),
      silenced,
    ],
    refresh: () => Promise.all([firing.refresh(), series.refresh(), ended.refresh(), refreshNotices(), refreshSilences()]),
    setStatus(status) {
      const trial = "No receiver is configured, so nobody is paged. What would have been sent is under Notifications.";
      show(
        head,
        status.trial && el("p", { class: "banner" }, el("strong", {}, "Trial mode. "), trial),
        tiles([
          ["Firing", count(status.firing), status.firing ? "alarmed" : ""],
          ["Series", count(status.series)],
          ["Still learning", count(status.states.learning)],
          ["Latest point", status.latest_point ? `${dayText(status.latest_point)}, ${clockText(status.latest_point, true)}` : "–"],
        ]),
      );
      series.offerStates(status);
    },
  };
}

function reportOverview() {
  const { summary } = source;
  const series = seriesCard(REPORT_COLUMNS);
  const columns = [
    ["Began", (incident) => moment(incident.starts_at), "tight"],
    ["Incident", (incident) => [seriesLink(incident, incident.id), el("p", {}, shortSummary(incident))]],
    ["Outcome", incidentOutcome, "tight wide"],
    ["Score", (incident) => scoreText(incident.score), "number"],
  ];
  const incidents = pagedItems(positions.resolved, 10, source.incidents, (shown) =>
    (shown.length ? table(columns, shown) : empty("Nothing would have paged.")));
  const charts = source.search({ q: "", offset: 0, limit: CHARTS_IN_OVERVIEW }).series.map((line) => {
    const chart = new Chart({ height: summary.series > 1 ? 290 : 400, follows: false });
    chart.update(source.detail(line));
    const total = el("small", {}, plural(line.incident_count, "incident"));
    return el("section", { class: "card" }, el("h2", {}, seriesLink(line), total), chart.element);
  });
  return {
    content: [
      tiles([
        ["Incidents", count(summary.incidents), summary.incidents ? "alarmed" : ""],
        ["Series", count(summary.series)],
        ["Points", count(summary.points)],
        summary.points ? [`From ${dateText(summary.first)}`, durationText(summary.last - summary.first)] : ["Span", "–"],
      ]),
      summary.left_out.map((text) => el("p", { class: "banner" }, text)),
      charts, card("Incidents", incidents), series.element,
    ],
    refresh: series.refresh,
  };
}
