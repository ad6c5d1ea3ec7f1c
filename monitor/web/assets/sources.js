// Where the page gets its data: the daemon's API, or the data embedded in a report.

const TIMEOUT = 20 * SECOND;

async function ask(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  const signal = AbortSignal.timeout(TIMEOUT);
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(given)}`, { signal });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error((await response.json()).error);
  return response.json();
}

const liveSource = {
  live: true,
  status: () => ask("status"),
  incidents: (parameters) => ask("incidents", parameters),
  search: (parameters) => ask("series", parameters),
  detail: ({ series }) => ask("series/detail", { series }),
  notifications: () => ask("notifications"),
  silences: () => ask("silences"),
};

function embeddedSource(report) {
  const folded = (text) => text.toLowerCase().replace(/["\\]/g, "");
  return {
    live: false,
    summary: report.summary,
    incidents: report.incidents,
    search({ q, offset, limit }) {
      const wanted = folded(q).split(/\s+/);
      const matches = (line) => wanted.every((word) => folded(`${line.series} ${line.source ?? ""}`).includes(word));
      const found = report.series.filter(matches);
      return { total: found.length, series: found.slice(offset, offset + limit) };
    },
    detail({ series, source }) {
      const same = (item) => item.series === series && (item.source ?? null) === (source ?? null);
      const line = report.series.find(same);
      return line ? { ...line, incidents: report.incidents.filter(same) } : null;
    },
  };
}

const embedded = JSON.parse(document.getElementById("data").textContent);
const source = embedded ? embeddedSource(embedded) : liveSource;
