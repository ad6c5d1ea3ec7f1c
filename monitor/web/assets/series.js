// One series, or one of its incidents: its chart, and why it is or is not paging.

const USUAL_SPAN = 6 * HOUR;

function modelCard({ model }) {
  return card(
    "What it has learned",
    model
      ? facts([
          ["Season", seasonText(model.seasons)],
          ["Step", model.step ?? "not yet known"],
          ["Type", model.counter ? "counter, judged on its rate per second" : "gauge"],
          ["Points seen", count(model.points)],
        ])
      : empty("No model of its own is held."),
  );
}

function rulesCard({ rule, presets, role }) {
  const settings = Object.entries(rule).map(([name, value]) => [h("code", {}, name), value]);
  return card(
    "Rules",
    facts([
      ["Role", `${role.name}, because ${role.why.replaceAll("`", '"')}`],
      role.evidence && ["Use", "evidence for the signals that are derived from it"],
    ]),
    settings.length
      ? facts([...settings, presets.length > 0 && ["Presets", presets.join(", ")]])
      : empty("No rule matches, so the defaults apply."),
  );
}

function evidenceCard({ detectors }) {
  const meaning = (name) => (Object.hasOwn(constants.detectors, name) ? constants.detectors[name] : "");
  const columns = [
    ["Signal", ({ id }) => h("code", {}, id), "tight"],
    ["Reading", ({ figure }) => number(figure), "number"],
    ["Meaning", ({ id }) => h("p", {}, meaning(id)), "main"],
  ];
  const readings = Object.entries(detectors).map(([id, figure]) => ({ id, figure }));
  return (
    readings.length > 0 &&
    h(
      "details",
      { class: "card", key: "evidence" },
      h("summary", {}, "What the detectors saw when it alerted"),
      table(columns, readings),
    )
  );
}

function incidentPanel(incident, detail, verdicts) {
  const verdict = verdicts.findLast((given) => given.incident === incident.id);
  const problem = useProblem(incident.id).data;
  const runbook =
    /^https?:\/\//i.test(incident.runbook) && h("a", { href: incident.runbook, rel: "noreferrer" }, "Runbook");
  const standing =
    !incident.ends_at && live && detail.why.filter((text) => !detail.incidents.some(({ summary }) => summary === text));
  return h(
    "section",
    {
      class: `card incident${incident.ends_at ? "" : " alarmed"}`,
      key: incident.id,
      "aria-label": `Incident: ${whatHappened(incident)}`,
    },
    h(
      "div",
      { class: "heading" },
      h("h2", {}, whatHappened(incident)),
      live && incident.kind === "anomaly" && h("div", { class: "buttons" }, verdictButtons(incident.id)),
    ),
    facts(
      [
        ["Severity", pill(incident.severity)],
        ["Outcome", outcome(incident)],
        ["Began", moment(incident.starts_at, true)],
        incident.peak_score != null && ["Peak score", scoreText(incident.peak_score)],
        incident.reaches_at && ["Reaches the limit", moment(incident.reaches_at)],
        !incident.ends_at &&
          live &&
          detail.value != null &&
          detail.state !== "no_data" && ["Latest value", valueText(detail)],
        verdict && ["Marked as", verdict.verdict],
        problem && TELLS && [TOLD, told(problem)],
        problem && [
          "Part of",
          link(
            { problem: problem.id },
            `A ${problem.severity === "critical" ? "critical " : ""}problem of ${plural(problem.size, "series")}`,
          ),
        ],
        runbook && ["Help", runbook],
      ],
      "figures",
    ),
    h(
      "p",
      { class: "said" },
      `At ${clockText(incident.at, true)} the alert said: `,
      h("q", {}, sentence(incident.summary, incident.series)),
    ),
    standing && standing.map((text) => note(text)),
  );
}

function standingPanel(detail) {
  return panel(
    "State",
    live &&
      detail.at &&
      facts(
        [
          ["Latest value", valueText(detail)],
          ["Expected", bandText(detail)],
          ["Score", scoreText(detail.score)],
          ["At", moment(detail.at, true)],
        ],
        "figures",
      ),
    h(
      "p",
      { class: "said" },
      sentence(detail.why.join(" "), detail.series),
      detail.verdict && [" ", link({ view: "activity" }, "See the verdicts")],
    ),
  );
}

/** The channels that an incident blames come first. */
function channelsCard(detail, incident, span) {
  const shares = new Map(Object.entries(incident?.contributors ?? {}));
  const share = (key) => shares.has(key) && `${Math.round(100 * shares.get(key))}% of the blame`;
  const others = [...shares.keys()].filter(
    (key) => !detail.channels.includes(key) && !(splitKey(key)[1].length && detail.channels.length),
  );
  const channels = [...new Set([...shares.keys(), ...detail.channels])].filter((key) => !others.includes(key));
  return (
    (channels.length > 0 || others.length > 0) &&
    card(
      "Channels",
      others.length > 0 && facts(others.map((key) => [breakable(key), share(key)])),
      channels.length > 0 &&
        chartStack(
          "channels",
          channels.map((series) => ({ series, source: detail.source, remark: share(series) })),
          span,
          () => ({ shades: incident ? [spanOf(incident)] : [] }),
        ),
    )
  );
}

function ownSpan(detail, incident) {
  const step = parseDuration(detail.model?.step ?? "1m");
  if (incident) {
    const [from, to] = spanAround(incident, step);
    return [from, live && incident.reaches_at && !incident.ends_at ? Math.max(to, ms(incident.reaches_at)) : to];
  }
  if (!live)
    return detail.chart.points.time.length
      ? [detail.chart.points.time[0], detail.chart.points.time.at(-1)]
      : [report.summary.first, now()];
  const age = detail.model?.step ? Math.max(detail.model.points * step, 5 * MINUTE) : Infinity;
  return recentSpan(Math.min(Math.max(USUAL_SPAN, 100 * step), age), detail.at ? ms(detail.at) : latestTime());
}

/** While a limit is warned of, the forecast is the line that the alert foresaw. */
function towardsLimit({ at, value }, ongoing) {
  const warning = ongoing.find(({ reaches_at }) => reaches_at && at && ms(reaches_at) > ms(at));
  const limit = warning?.upper ?? warning?.lower;
  return limit == null ? {} : { ahead: { time: [ms(at), ms(warning.reaches_at)], expected: [value, limit] } };
}

/** When a whole host stops, its alerts are raised for the problem, and only that knows them. */
function alertOfProblem(id, series) {
  const problem = useProblem(id).data;
  if (!problem) return null;
  const { starts_at, ends_at, severity, title } = problem;
  const alert = {
    id,
    series,
    kind: "no_data",
    summary: title,
    starts_at,
    ends_at,
    ...problem.members.find((member) => member.id === id),
  };
  return { ...alert, severity, at: alert.starts_at, detectors: {}, contributors: {} };
}

function seriesView() {
  const asked = { series: route.series, source: route.source };
  const query = use("detail", "series/detail", { ...asked, incident: route.incident });
  if (placeholder(query)) {
    return [
      heading(seriesName(asked)),
      panel(
        "State",
        placeholder(query),
        query.error && empty(link({ view: "series", q: splitKey(route.series)[0] }, "Search for its name")),
      ),
    ];
  }
  const detail = query.data;
  const linked =
    route.incident &&
    (detail.incidents.find(({ id }) => id === route.incident) ?? alertOfProblem(route.incident, detail.series));
  const ongoing = live ? detail.incidents.filter((incident) => !incident.ends_at) : [];
  const incident = linked || ongoing[0];
  const verdicts = use("verdicts", "feedback", { series: detail.series }).data?.verdicts ?? [];
  const changes = use("changes", "changes", { series: detail.series }).data?.changes ?? [];
  const span = chosenSpan(ownSpan(detail, incident));
  const trial = route.what_if && whatIf(detail);
  const chart = seriesChart(detail, span, {
    height: innerWidth < 640 ? 230 : 300,
    limits: detail.limits,
    ...towardsLimit(detail, ongoing),
    bars: trial?.bars,
    shades: [...new Set([...detail.incidents, linked])].filter(Boolean).map(spanOf),
    marks: changes.map((change) => ms(change.at)),
  });
  const matcher = matcherFor(...splitKey(detail.series));
  const ownAlert = incident?.kind === "pipeline";
  const incidentColumns = [
    ["Incident", (i) => [link({ ...asked, incident: i.id }, whatHappened(i)), h("p", {}, firstReading(i))], "main"],
    ...INCIDENT_COLUMNS.slice(1),
  ];
  const listed = (title, name, columns, items) => items?.length > 0 && card(title, pagedTable(name, 5, columns, items));
  return [
    heading(
      [seriesName(detail), live && !ownAlert && [" ", statePill(detail)]],
      !ownAlert &&
        h(
          "div",
          { class: "buttons" },
          toggle("What if", route.what_if, () => go({ what_if: route.what_if ? null : 1 }, true)),
          live && [
            button("Silence", () => silence(matcher)),
            button("Missed", () =>
              missed(
                matcher,
                Math.min(
                  latestTime(),
                  pointedTime >= span.from && pointedTime <= span.to ? pointedTime : (span.from + span.to) / 2,
                ),
              ),
            ),
            button("Relearn", () => relearn(matcher)),
          ],
        ),
    ),
    route.incident &&
      !linked &&
      useProblem(route.incident).error &&
      note("The incident in this link is no longer kept."),
    incident ? incidentPanel(incident, detail, verdicts) : standingPanel(detail),
    !ownAlert &&
      panel(
        "Chart",
        timeBar(span, incident ? "Incident" : live ? "Recent" : "All"),
        legend([chart.config]),
        chart,
        h(
          "p",
          { class: "legend", key: "score" },
          h("span", {}, h("i", { class: "score" }), "Score; above 1 is anomalous"),
        ),
        scoreChart(chart.config),
      ),
    trial?.panel,
    channelsCard(detail, incident, span),
    incident && evidenceCard(incident),
    listed("Incidents", "incidents", incidentColumns, detail.incidents),
    !ownAlert && h("div", { class: "columns" }, modelCard(detail), rulesCard(detail)),
    listed("Silences", "silences", SILENCE_COLUMNS, detail.silences),
    listed("Notifications", "notifications", NOTICE_COLUMNS, detail.notifications),
    listed("Verdicts", "verdicts", VERDICT_COLUMNS, newestFirst(verdicts)),
    listed("Changes", "changes", CHANGE_COLUMNS, newestFirst(changes)),
  ];
}
