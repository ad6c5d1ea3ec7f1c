// What would have alerted under another rule. The daemon runs its engine to tell.

const TRIED = {
  sensitivity: "Sensitivity",
  for: "For at least",
  absolute: "Least deviation",
  relative: "Least deviation, as a share",
};
const DIRECTIONS = [
  ["both", "Up or down"],
  ["up", "Up only"],
  ["down", "Down only"],
];

/** Pages that are served over plain HTTP have no `navigator.clipboard`. */
function copyRule() {
  getSelection().selectAllChildren(document.querySelector("pre.rule"));
  say(document.execCommand("copy") ? "The rule is copied." : "The rule is selected; copy it with the keyboard.");
  render();
}

function trialBasis({ source, points, stretches, rule }) {
  const kept = `the ${plural(points, "point")} that ${source === "prometheus" ? "Prometheus has" : "the monitor has kept"}`;
  const broken = stretches.length > 1 ? `, in ${count(stretches.length)} stretches` : "";
  return note(
    `${rule ? "Both counts are" : "The count is"} from a new engine, without verdicts, on ${kept} from ${spanText(stretches[0][0], stretches.at(-1)[1])}${broken}. `,
    source !== "prometheus" &&
      "It keeps only the latest points and those around incidents. To try all of your history, replay it with the rule.",
  );
}

function trialOutcome(trial, step) {
  const alerts = ({ before, after }) =>
    [before, after].map((side) => side.map((alert) => ({ ...alert, id: alert.starts_at })));
  const [before, after] = alerts(trial);
  const meets = (alert, others) =>
    others.some((o) => spanOf(o)[0] <= spanOf(alert)[1] && spanOf(o)[1] >= spanOf(alert)[0]);
  const rows = [
    ...after.map((alert) => ({ ...alert, effect: meets(alert, before) ? "still alerts" : "new alert" })),
    ...before.filter((alert) => !meets(alert, after)).map((alert) => ({ ...alert, effect: "no longer alerts" })),
  ].sort(REPORT_ORDERS.newest);
  const show = (row) => () => (
    showSpan(...spanAround(row, step)),
    document.querySelector("time-chart").scrollIntoView({ block: "center" })
  );
  const columns = [
    ["Began", (row) => moment(row.starts_at), "tight"],
    ["Lasted", lasted, "tight labelled"],
    ["Peak score", (row) => scoreText(row.peak_score), "number labelled"],
    [
      "With this rule",
      (row) => pill({ "new alert": "added", "still alerts": "warning" }[row.effect] ?? "quiet", row.effect),
    ],
    ["Chart", (row) => button("Show", show(row)), "tight"],
  ];
  const result = `${plural(after.length, "alert")} ${trial.rule ? `instead of ${count(before.length)}` : "under the present rules"}.`;
  return [
    h("p", { class: "result", role: "status" }, h("strong", {}, result)),
    trialBasis(trial),
    rows.length > 0 && pagedTable("effects", 5, columns, rows),
  ];
}

/** The panel, and the spans to mark on the chart. */
function whatIf({ series, tuning, model }) {
  const wanted = Object.fromEntries([...Object.keys(TRIED), "direction"].map((name) => [name, route[name]]));
  const query = use("what-if", "series/what-if", { series, ...wanted }, true);
  const trial = !query.error && !query.waiting && query.data;
  const setting = ([name, label]) =>
    field(
      label,
      h("input", {
        value: route[name] ?? "",
        placeholder: String(tuning[name]),
        oninput: (e) => go({ [name]: e.target.value }, true),
      }),
    );
  const direction = select(route.direction ?? tuning.direction, DIRECTIONS, (direction) => go({ direction }, true));
  const panel = card(
    "What if",
    h("div", { class: "settings" }, Object.entries(TRIED).map(setting), field("Direction", direction)),
    !trial
      ? placeholder({ error: !query.waiting && query.error })
      : trial.points
        ? trialOutcome(trial, parseDuration(model.step))
        : empty("No point of it is kept, so there is nothing to try a rule on."),
    trial?.rule &&
      h(
        "div",
        { class: "copy", key: "copy" },
        h("pre", { class: "rule" }, trial.rule),
        button("Copy rule", copyRule),
        note(
          "Add it as the last item under ",
          h("code", {}, "rules:"),
          ", indented like the others, and reload the monitor.",
        ),
      ),
  );
  return { panel, bars: trial ? trial.after.map(spanOf) : [] };
}
