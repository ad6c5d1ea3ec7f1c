// Where views get their data. A view calls `use` while it renders, and renders again when the answer comes.

const TIMEOUT = 30 * SECOND;
const ROOT = location.origin + location.pathname.replace(/\/?$/, "/");

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Throws a Refusal if the monitor says no, and another error if it is not the monitor that answers. */
async function request(path, options = {}) {
  const url = `${ROOT}api/v1/${path}`;
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT) }).catch((error) => {
    throw new Error(error.name === "TimeoutError" ? "it takes too long" : "there is no connection");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw answer?.error
    ? new Refusal(answer.error, response.status)
    : new Error(`the server in between says ${response.status}`);
}

let queries = new Map();
let earlierQueries = new Map();
let generation = 0;
let refreshedAt = Date.now();

function askAgain() {
  generation++;
  refreshedAt = Date.now();
}

/**
 * `{data, error}` for a path, either of which may be missing. `slot` names the place that shows it, where the
 * last answer stays until the next has come. A `costly` question waits its turn, and a refresh does not repeat it.
 */
function use(slot, path, parameters = {}, costly = false) {
  if (!live) return answerFromReport(path, parameters);
  const name = path === "status" ? path : `${subjectOf(route)} ${slot}`;
  const query = queries.get(name) ?? earlierQueries.get(name) ?? {};
  queries.set(name, query);
  const url = `${path}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null))}`;
  const due = query.generation !== generation && (!costly || query.error);
  if (!query.waiting && (query.url !== url || due)) load(query, url, costly);
  return query;
}

let lastCostly = Promise.resolve();

async function load(query, url, costly) {
  Object.assign(query, { url, generation, waiting: true });
  try {
    const ask = () => request(url);
    Object.assign(query, {
      data: await (costly ? (lastCostly = lastCostly.then(ask, ask)) : ask()),
      error: null,
      answered: url,
      at: Date.now(),
    });
  } catch (error) {
    query.error = error;
  }
  query.waiting = false;
  renderSoon();
}

/** Call it before each rendering. What that does not use again is forgotten. */
function beginQueries() {
  earlierQueries = queries;
  queries = new Map();
}

const isOutage = (error) => error && !(error.status < 500);
const waiting = () => [...queries.values()].some((query) => query.waiting);
const outage = () => [...queries.values()].find((query) => isOutage(query.error));
const status = () => (live ? use("", "status").data : null);
/** It moves only with a refresh, or each answer would change the next question. A report's item ends with its file. */
const now = (item) => (live ? refreshedAt : ms(item?.as_of ?? report.summary.last));
