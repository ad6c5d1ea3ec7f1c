// A report's first view: what was and was not judged, and then what would have alerted.

const FEW = 5;
const HELD_STATES = {
  too_small: "min_deviation",
  wrong_direction: "direction",
  muted: "a preset or a mute rule",
  feedback: "a verdict",
};

/** Each reason why some of the input says nothing about what would have alerted. */
function unjudged({ unread, refused, series, judged_series, short_series, ignored_series, states, notes }) {
  const reasons = Object.entries(refused).filter(([, n]) => n > 0);
  const refusals = reasons.reduce((sum, [, n]) => sum + n, 0);
  return [
    ...unread.map((fault) => [true, `Not read: ${fault}`]),
    refusals > 0 && [
      true,
      `${plural(refusals, "point")} refused: ${reasons.map(([reason, n]) => `${count(n)} ${words(reason)}`).join(", ")}.`,
    ],
    series > judged_series && [
      true,
      `${plural(series - judged_series, "series")} never judged: too few points, or none outside a calendar window.`,
    ],
    short_series > 0 && [true, `${plural(short_series, "series")} with too few judged points to tell what is usual.`],
    ...notes.map((line) => [true, line]),
    ignored_series > 0 && [false, `${plural(ignored_series, "series")} turned away by an ignore rule.`],
    states.learning > 0 && [false, `${plural(states.learning, "point")} used only to learn.`],
    states.calendar > 0 && [false, `${plural(states.calendar, "point")} inside a calendar window.`],
    ...Object.entries(HELD_STATES).map(
      ([state, cause]) =>
        states[state] > 0 && [false, `${plural(states[state], "unusual point")} held back by ${cause}.`],
    ),
  ].filter(Boolean);
}

function conclusion(summary, partial) {
  const { incidents, problems, severities, firing_series: firing } = summary;
  const split = ["critical", "warning", "info"].flatMap((name) =>
    severities[name] ? `${count(severities[name])} ${name}` : [],
  );
  const caveat = partial ? " Part of the input was not judged." : "";
  if (incidents)
    return [
      "alarmed",
      `${plural(incidents, "incident")}${problems ? ` in ${plural(problems, "problem")}: ${split.join(", ")}` : ""}.${caveat}`,
    ];
  if (firing) return ["alarmed", `${plural(firing, "series")} still firing from an earlier run.${caveat}`];
  if (!summary.judged_points) return ["doubtful", "Nothing was judged, so this is no all-clear."];
  return partial
    ? ["doubtful", "No incident in what was judged, but part of the input was not."]
    : ["clear", "Nothing would have alerted."];
}

function summaryView() {
  const { summary } = report;
  const gaps = unjudged(summary);
  const [kind, text] = conclusion(
    summary,
    gaps.some(([grave]) => grave),
  );
  const noisiest = report.series
    .filter((line) => line.incident_count > 1)
    .sort(REPORT_ORDERS.noise)
    .slice(0, FEW);
  const span = summary.first != null && chosenSpan([summary.first, summary.last]);
  const all = (parameters, words) => h("div", { class: "pager" }, link(parameters, words));
  const charted = report.series
    .filter((line) => line.scored > 0)
    .map((line) => ({ ...line, remark: plural(line.incident_count, "incident") }));
  return [
    heading(TITLE),
    h(
      "section",
      { class: `card conclusion ${kind}`, "aria-label": "What was judged" },
      h("h2", {}, text),
      facts(
        [
          ["Series judged", `${count(summary.judged_series)} of ${count(summary.series)}`],
          ["Points judged", `${count(summary.judged_points)} of ${count(summary.points)}`],
          span && ["From", moment(summary.first)],
          span && ["Span", durationText(summary.last - summary.first)],
        ],
        "figures",
      ),
      h(
        "ul",
        { class: "gaps" },
        gaps.map(([grave, line]) => h("li", { class: grave && "grave" }, breakable(line))),
      ),
    ),
    summary.problems > 0 &&
      card(
        "Problems",
        report.problems.length < summary.problems &&
          leftOut(report.problems.length, summary.problems, "problem", "the most severe"),
        problemList("offset", {}, FEW, ""),
      ),
    span &&
      card(
        "Series",
        timeBar(span, "All"),
        chartStack("charted", charted, (line) =>
          captioned(line, span, {
            height: summary.series > 1 ? 150 : 280,
            limits: line.limits,
            shades: report.incidents.filter(isOf(line)).map(spanOf),
          }),
        ),
      ),
    summary.incidents > 0 &&
      card(
        "Most severe incidents",
        table(INCIDENT_COLUMNS, report.incidents.slice(0, FEW)),
        all({ view: "incidents" }, "All incidents"),
      ),
    summary.series > 1 &&
      noisiest.length > 0 &&
      card("Noisiest series", table(SERIES_COLUMNS, noisiest), all({ view: "series", sort: "noise" }, "All series")),
  ];
}
