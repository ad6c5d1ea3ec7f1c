// A report answers the API's questions from the data inside it.

if (report) {
  const incidents = new Map(report.incidents.map((incident) => [incident.id, incident]));
  JSON.parse(await unpacked("charts")).forEach((chart, i) => (report.series[i].chart = chart));
  for (const problem of report.problems) {
    problem.members = problem.members.map((member) => ({ ...member, ...incidents.get(member.id) }));
    problem.as_of = problem.members[0].as_of;
  }
}

const isOf = (asked) => (item) => item.series === asked.series && (!asked.source || item.source === asked.source);
const descending = (measure) => (a, b) => (measure(b) ?? -Infinity) - (measure(a) ?? -Infinity) || 0;

/** The data comes with the most severe first. */
const REPORT_ORDERS = {
  newest: descending((item) => ms(item.starts_at)),
  peak: descending((item) => item.peak_score),
  size: descending((item) => item.size),
  score: descending((item) => item.score),
  noise: descending((item) => item.incident_count),
  name: (a, b) => (a.series < b.series ? -1 : 1),
};

function reportPage(name, items, keysOf, { q, sort, offset = 0, limit }) {
  const matches = searchTest(q);
  const found = items.filter((item) => keysOf(item).some(matches));
  if (Object.hasOwn(REPORT_ORDERS, sort)) found.sort(REPORT_ORDERS[sort]);
  const isWhole = (item) => keysOf(item).some((key) => `${key}"`.replace(/="/g, "=").includes(`${q}"`));
  if (q) found.sort(descending((item) => +isWhole(item))); // `host=web-1` before `host=web-10`
  return { total: found.length, [name]: found.slice(offset, offset + limit) };
}

const keysOfItem = (item) => [item.series, ...(item.source ? [`${item.series} ${item.source}`] : [])];

const REPORT_STATES = {
  alerted: (line) => line.incident_count > 0,
  firing: (line) => line.firing,
  learning: (line) => line.state === "learning",
};

const REPORT_ANSWERS = {
  problems: (asked) => {
    const own = grouped(report.incidents, (incident) => incident.problem);
    return reportPage(
      "problems",
      report.problems,
      (p) => [p.title, ...(own.get(p.id) ?? []).map((i) => i.series)],
      asked,
    );
  },
  problem: ({ id }) => report.problems.find((problem) => problem.id === id || problem.merged.includes(id)),
  incidents: (asked) =>
    reportPage(
      "incidents",
      report.incidents.filter((i) => !asked.status || i.status === asked.status),
      keysOfItem,
      asked,
    ),
  series: (asked) =>
    reportPage("series", report.series.filter(REPORT_STATES[asked.state] ?? (() => true)), keysOfItem, asked),
  "series/chart": (asked) => report.series.find(isOf(asked))?.chart,
  "series/detail"(asked) {
    const line = report.series.find(isOf(asked));
    return line && { ...line, incidents: report.incidents.filter(isOf(line)).sort(REPORT_ORDERS.newest) };
  },
  changes: ({ series }) => ({ changes: report.changes.filter((change) => !series || changeCovers(change, series)) }),
};

/** Python's patterns have a few forms that a browser's lack. */
function changeCovers(change, key) {
  try {
    return matcherTest(change.matcher)(key);
  } catch {
    return false;
  }
}

function answerFromReport(path, parameters) {
  try {
    const data = REPORT_ANSWERS[path]?.(parameters);
    return data ? { data } : { error: new Refusal("The report leaves it out.", 404) };
  } catch (error) {
    return { error: new Refusal(error.message, 400) };
  }
}
