// The front page, and one problem's story.

const CHARTED_AT_FIRST = 4;
const CHANGE_LEAD = 2 * HOUR;
const PROBLEM_ORDERS = [
  ["gravity", "Most severe"],
  ["newest", "Newest"],
  ["size", "Most series"],
];

/** A replay with no receivers has nothing to say of them. */
const TELLS = live || report.problems.some(({ notified }) => Object.keys(notified).length);
const TOLD = live ? "Told" : "Would tell";

function told({ notified }) {
  const each = ([receiver, how]) =>
    h("span", { class: "told" }, how !== "trial" && receiver && `${receiver} `, outcomePill(how));
  return Object.keys(notified).length ? Object.entries(notified).map(each) : pill("quiet", "nobody");
}

/** A lone anomaly's title is its first reading, which would pass for the present one. */
function headline({ title, size, members: [first] }) {
  if (size > 1 || first?.kind !== "anomaly" || !title.includes(first.summary)) return breakable(title);
  const shape = title.startsWith(first.series) ? null : title.match(/^[A-Z][a-z]+(?=:| in )/);
  return [`${shape ?? "Anomaly"}: `, seriesName(first)];
}

const PROBLEM_COLUMNS = [
  ["Severity", (p) => pill(p.severity), "tight"],
  ["Problem", (p) => h("a", { class: "title", href: address({ problem: p.id }) }, headline(p)), "main"],
  ["Series", (p) => count(p.size), "number labelled"],
  ["Peak score", (p) => scoreText(p.peak_score), "number wide"],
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

function problemsView() {
  const state = status();
  const judged = state && state.series - state.states.learning;
  const calm =
    !state || state.troubles.length || outage()
      ? "No open problem is known, but the monitor is in trouble. This is no all-clear."
      : judged
        ? "No problem is open."
        : "No series is judged yet, so this is no all-clear.";
  const figure = (n, parameters) => link({ view: "series", ...parameters }, count(n));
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
    listTools("Search problems", PROBLEM_ORDERS, ["open", "ended"]),
    card("Open", problemList("open", { status: "firing" }, 20, calm)),
    card("Recent", problemList("ended", { status: "resolved", sort: route.sort ?? "newest" }, 10, "No problem has ended lately.")),
  ];
}

/** All that its series share; if that is nothing, their names. */
function scopeMatcher({ scope, members }) {
  const labels = Object.entries(scope).filter(([label]) => label !== "__name__");
  const names = [...new Set(members.map((member) => literal(splitKey(member.series)[0])))];
  return matcherFor(scope.__name__, labels) || `{__name__=~${quoted(names.join("|"))}}`;
}

/** The most likely first. Each leads to its series. */
function suspects(problem) {
  const item = ({ labels, why }) => {
    const { __name__: name, ...rest } = labels;
    const words = [name, ...Object.entries(rest).map((pair) => pair.join("="))].filter(Boolean).join(", ");
    const q = name?.endsWith(".*") ? name : matcherFor(name, Object.entries(rest));
    return h("li", {}, link({ view: "series", q }, breakable(words)), h("p", {}, why));
  };
  return h("ol", { class: "suspects" }, problem.suspects.map(item));
}

function story(problem, members, changes) {
  const [first, second] = members;
  const lead = second && ms(second.starts_at) - ms(first.starts_at);
  const later = members.length > 1 && ms(members.at(-1).starts_at) - ms(first.starts_at);
  const leader = members.find((member) => member.series === problem.first);
  const notices = (problem.notifications ?? []).toReversed().slice(0, 6);
  const steps = [
    ...changes.map((change) => [change.at, "change", h("b", {}, "Change: "), change.note]),
    leader && second
      ? [
          leader.starts_at,
          "alert",
          seriesLink(leader, { incident: leader.id }),
          ` moved first${lead > 0 ? `, ${durationText(lead)} before the next` : ""}.`,
        ]
      : first &&
        (problem.size > 1
          ? [
              first.starts_at,
              "alert",
              `${plural(problem.size, "series")} moved ${later > 0 ? `within ${durationText(later)}` : "together"}.`,
            ]
          : [first.starts_at, "alert", "The alert said: ", h("q", {}, sentence(first.summary, first.series))]),
    leader && second && problem.size > 1 && [second.starts_at, "alert", `${count(problem.size - 1)} more followed.`],
    ...notices.map((notice) => [
      notice.at,
      "notice",
      notice.receiver && `${notice.receiver} `,
      outcomePill(notice.outcome),
      " ",
      notice.receiver && breakable(notice.title),
    ]),
    problem.ends_at && [problem.ends_at, "end", `${capital(outcome(problem))}.`],
  ];
  const step = ([time, kind, ...text]) => h("li", { class: kind }, moment(time, true), h("div", {}, text));
  return h(
    "ol",
    { class: "story" },
    steps
      .filter(Boolean)
      .sort((a, b) => ms(a[0]) - ms(b[0]))
      .map(step),
  );
}

/** Charts on one time axis, a few at first. `name` is the parameter of the address that says how many. */
function chartStack(name, items, span, extrasOf) {
  const shown = items.slice(0, offsetIn(name) || CHARTED_AT_FIRST);
  const charts = shown.map((item) => seriesChart(item, span, { height: 150, ...extrasOf(item) }));
  const figure = (item, i) =>
    h(
      "figure",
      { key: item.series },
      h(
        "figcaption",
        {},
        seriesLink(item, item.id ? { incident: item.id } : span),
        item.remark && h("span", { class: "remark" }, item.remark),
      ),
      charts[i],
    );
  const more = () => go({ [name]: shown.length + 2 * CHARTED_AT_FIRST }, true);
  return [
    legend(charts.map((chart) => chart.config)),
    shown.map(figure),
    items.length > shown.length &&
      h(
        "div",
        { class: "pager" },
        h("span", {}, `${shown.length} of ${count(items.length)}`),
        button("Chart more", more),
      ),
  ];
}

const MEMBER_COLUMNS = [
  ["Alert", (m) => [seriesLink(m, { incident: m.id }), h("p", {}, sentence(m.summary, m.series))], "main"],
  ["Began", (m) => moment(m.starts_at, true), "tight"],
  ["Outcome", outcome, "tight"],
  ["Peak score", (m) => scoreText(m.peak_score), "number labelled"],
];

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
  const verdicts = (use("verdicts", "feedback").data?.verdicts ?? []).filter((v) =>
    members.some(({ id }) => id === v.incident),
  );
  const marks = changes.map((change) => ms(change.at));
  const charted = [
    ...grouped(
      problem.members.filter(({ kind }) => kind !== "pipeline"),
      (member) => member.series,
    ).values(),
  ].map((own) => ({
    ...own[0],
    shades: own.map(spanOf),
    remark: own[0].series === problem.first && problem.size > 1 && "moved first",
  }));
  const step = charted.length ? use("step", "series/detail", { series: charted[0].series }).data?.model?.step : null;
  const span = chosenSpan(spanAround(problem, parseDuration(step ?? "1m")));
  return [
    heading(
      headline(problem),
      live &&
        h(
          "div",
          { class: "buttons" },
          members.some(({ kind }) => kind === "anomaly") && verdictButtons(problem.id),
          button("Silence", () => silence(scopeMatcher(problem))),
        ),
    ),
    panel(
      "Summary",
      facts(
        [
          ["Severity", pill(problem.severity)],
          ["Outcome", outcome(problem)],
          ["Began", moment(problem.starts_at, true)],
          ["Series", count(problem.size)],
          !problem.ends_at && ["Open alerts", count(problem.firing)],
          problem.peak_score != null && ["Peak score", scoreText(problem.peak_score)],
          TELLS && [TOLD, told(problem)],
          verdicts.length > 0 && ["Marked as", verdicts.at(-1).verdict],
        ],
        "figures",
      ),
      problem.severity === "info" &&
        note("It does no harm and is no more than this fleet does by chance, so only receivers that take info get it."),
      problem.slice && note(`${problem.slice}.`),
    ),
    problem.size > 1 && problem.suspects.length > 0 && card("Suspects", suspects(problem)),
    card("What happened", story(problem, members, changes)),
    charted.length > 0 &&
      card(
        "Its series",
        timeBar(span, "Problem"),
        chartStack("charted", charted, span, ({ shades }) => ({ shades, marks })),
      ),
    problem.related.length > 0 &&
      card(
        "Related series",
        note("These moved at the same time, without alerting."),
        chartStack(
          "related",
          problem.related.map((series) => ({ series })),
          span,
          () => ({ marks }),
        ),
      ),
    card(
      "Alerts",
      members.length < problem.size && note(`The earliest and the most severe, of ${plural(problem.size, "series")}.`),
      pagedTable("alerts", 10, MEMBER_COLUMNS, members),
    ),
  ];
}
