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
  const meaning = (name) => (Object.hasOwn(MEANINGS, name) ? MEANINGS[name] : "");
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
  const problem = incident.problem && useProblem(incident.problem).data;
  const runbook =
    /^https?:\/\//i.test(incident.runbook) && h("a", { href: incident.runbook, rel: "noreferrer" }, "Runbook");
  const standing =
    !incident.ends_at &&
    live &&
    detail.why.filter((text) => !/^Sent to /.test(text) && !detail.incidents.some(({ summary }) => summary === text));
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
        ["Severity", severityPills(incident)],
        ["Outcome", outcome(incident)],
        ["Began", moment(incident.starts_at, true)],
        incident.peak_score != null && ["Peak score", scoreText(incident.peak_score)],
        incident.reaches_at &&
          !incident.ends_at && [
            incident.shape === "crossed"
              ? "Reached the limit"
              : `Reaches the limit, as forecast at ${clockText(incident.at)}`,
            moment(incident.reaches_at),
          ],
        !incident.ends_at && live && detail.at && [`Value at ${clockText(detail.at, true)}`, valueText(detail)],
        verdict && ["Marked as", verdict.verdict],
        live && incident.problem && [TOLD, told(incident, "none on record")],
        problem && [
          "Part of",
          link(
            { problem: problem.id },
            `${problem.severity === "info" ? "An" : "A"} ${problem.severity} problem of ${plural(problem.size, "series")}`,
          ),
        ],
        runbook && ["Help", runbook],
      ],
      "figures",
    ),
    h(
      "p",
      { class: "said" },
      incident.at
        ? [
            `At ${timeText(incident.at, true)} the alert said: `,
            h("q", {}, sentence(incident.summary, incident.series)),
          ]
        : lastReading(incident),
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
        chartStack("channels", channels, (series) =>
          captioned({ series, source: detail.source, remark: share(series) }, span, {
            shades: incident ? [spanOf(incident)] : [],
          }),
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
      : [report.summary.first, now(detail)];
  const age = detail.model?.step ? Math.max(detail.model.points * step, 5 * MINUTE) : Infinity;
  return recentSpan(Math.min(Math.max(USUAL_SPAN, 100 * step), age), detail.at ? ms(detail.at) : latestTime());
}

/** While a limit is warned of, the forecast is the line that the alert foresaw, from the reading that it had. */
function towardsLimit(ongoing) {
  const { at, value, reaches_at, lower, upper } = ongoing.find(({ shape }) => shape === "forecast") ?? {};
  const [limit] = known([lower, upper]).sort((a, b) => Math.abs(a - value) - Math.abs(b - value));
  return reaches_at ? { time: [ms(at), ms(reaches_at)], expected: [value, limit] } : at && NO_POINTS;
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
  const linked = detail.incidents.find(({ id }) => id === route.incident);
  const ongoing = live ? detail.incidents.filter((incident) => !incident.ends_at) : [];
  const incident = linked || ongoing[0];
  const verdicts = use("verdicts", "feedback", { series: detail.series }).data?.verdicts ?? [];
  const changes = use("changes", "changes", { series: detail.series }).data?.changes ?? [];
  const span = chosenSpan(ownSpan(detail, incident));
  const canTry = live && detail.model?.step && !detail.channels.length;
  const trial = canTry && route.what_if && whatIf(detail);
  const chart = seriesChart(detail, span, {
    height: innerWidth < 640 ? 190 : 260,
    scores: true,
    limits: detail.limits,
    ahead: towardsLimit(ongoing),
    bars: trial?.bars,
    shades: detail.incidents.map(spanOf),
    marks: changes.map((change) => ms(change.at)),
  });
  const matcher = matcherFor(...splitKey(detail.series));
  const ownAlert = incident?.kind === "pipeline";
  const incidentColumns = [
    ["Incident", (i) => [link({ ...asked, incident: i.id }, whatHappened(i)), h("p", {}, lastReading(i))], "main"],
    ...INCIDENT_COLUMNS.slice(1),
  ];
  const parts = partsChart(chart.config);
  return [
    heading(
      [seriesName(detail), live && !ownAlert && [" ", statePill(detail)]],
      !ownAlert &&
        h(
          "div",
          { class: "buttons" },
          canTry && toggle("What if", route.what_if, () => go({ what_if: route.what_if ? null : 1 }, true)),
          live && [
            button("Silence", () => silence(matcher)),
            button("Missed", () =>
              missed(matcher, pickedTime >= span.from && pickedTime <= span.to ? pickedTime : null),
            ),
            button("Relearn", () => relearn(matcher)),
          ],
        ),
    ),
    route.incident && !linked && note("The incident in this link is no longer kept."),
    incident ? incidentPanel(incident, detail, verdicts) : standingPanel(detail),
    !ownAlert &&
      panel(
        "Chart",
        timeBar(span, incident ? "Incident" : live ? "Recent" : "All", detail),
        legend([chart.config]),
        chart,
        readout(chart.config),
      ),
    trial?.panel,
    channelsCard(detail, incident, span),
    parts && card("How it was judged", parts),
    incident && evidenceCard(incident),
    listed("Incidents", "incidents", incidentColumns, detail.incidents),
    !ownAlert && h("div", { class: "columns" }, modelCard(detail), rulesCard(detail)),
    listed("Silences", "silences", SILENCE_COLUMNS, detail.silences),
    listed("Notifications", "notifications", NOTICE_COLUMNS, detail.notifications),
    listed("Verdicts", "verdicts", VERDICT_COLUMNS, newestFirst(verdicts)),
    listed("Changes", "changes", CHANGE_COLUMNS, newestFirst(changes)),
  ];
}
