// The second view: one series, and why it is or is not paging.

function modelFacts({ model, rule }) {
  const learned = model && [
    ["Season", seasonText(model.seasons)],
    ["Step", model.step ?? "not yet known"],
    ["Type", model.counter ? "counter, judged on its rate per second" : "gauge"],
    ["Points seen", count(model.points)],
  ];
  const ruled = Object.entries(rule ?? {}).map(([name, value]) => [el("code", {}, name), value]);
  return el(
    "div", { class: "columns" },
    card("What it has learned", learned ? facts(learned) : empty("No model of its own is held.")),
    rule && card("Rules", ruled.length ? facts(ruled) : empty("No rule matches, so the defaults apply.")),
  );
}

function incidentEvidence(incident) {
  const listed = (title, figures, text) => {
    const parts = Object.entries(figures).map(([name, value]) => `${name}\u00a0${text(value)}`);
    return parts.length > 0 && el("span", {}, `${title}: ${parts.join(", ")}`);
  };
  const runbook = /^https?:\/\//i.test(incident.runbook) && el("a", { href: incident.runbook, rel: "noreferrer" }, "Runbook");
  return [
    el("div", { class: "text" }, shortSummary(incident)),
    el(
      "div", { class: "meta" },
      listed("Detectors", incident.detectors, scoreText),
      listed("Responsible", incident.contributors, (share) => `${Math.round(100 * share)}%`),
      runbook,
    ),
  ];
}

function seriesView(parameters) {
  const [head, rest] = [stack(), stack()];
  const [incidentPage, noticePage] = [{ offset: 0 }, { offset: 0 }];
  const chart = new Chart({ height: 400, follows: source.live });
  const chartCard = el("section", { class: "card", hidden: true }, chart.element);
  let wanted = parameters.incident;
  const zoomButton = (incident) => {
    const onclick = () => (chart.focus(incident), chartCard.scrollIntoView({ block: "nearest" }));
    return el("button", { onclick }, "Zoom");
  };
  const incidentColumns = [
    ["Began", (incident) => moment(incident.starts_at), "tight"],
    ["What happened", incidentEvidence],
    ["Outcome", incidentOutcome, "tight wide"],
    ["", zoomButton, "tight"],
  ];

  function draw(detail) {
    chartCard.hidden = !detail;
    if (!detail) {
      const why = source.live ? "It may have stopped and been retired, or another replica may hold it." : "The report leaves it out.";
      show(head, el("h1", {}, el("span", { class: "name" }, parameters.series)), empty(`No such series. ${why}`));
      return void show(rest);
    }
    const latest = [["Value", valueText(detail)], ["Expected range", bandText(detail)], ["Score", scoreText(detail.score)]];
    show(
      head,
      el("h1", {}, seriesName(detail), pill(detail.firing ? "firing" : detail.state)),
      el(
        "div", { class: `verdict card${detail.firing ? " alarmed" : ""}` },
        el("div", { class: "why" }, detail.why.map((sentence) => el("p", {}, shortSummary({ ...detail, summary: sentence })))),
        source.live && tiles(latest),
      ),
    );
    chart.update(detail);
    const linked = detail.incidents.find((incident) => incident.id === wanted);
    if (linked) chart.focus(linked);
    wanted = null;
    show(
      rest,
      modelFacts(detail),
      detail.incidents.length > 0 &&
        card("Incidents", pagedItems(incidentPage, 5, detail.incidents, (shown) => table(incidentColumns, shown))),
      detail.silences?.length > 0 && card("Silences", silenceTable(detail.silences)),
      detail.notifications?.length > 0 && card("Notifications", pagedItems(noticePage, 5, detail.notifications, noticeList)),
    );
  }

  return {
    content: [el("a", { class: "back", href: "#" }, "← All series"), head, chartCard, rest],
    refresh: refresher(() => source.detail(parameters), draw),
  };
}
