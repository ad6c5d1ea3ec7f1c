// Pieces that the views are made of.

const OUTCOMES = {
  trial: "would have been sent",
  digest: "in the digest",
  too_old: "too old to send",
  joined: "told of its problem",
  verdict: "held back by a verdict",
};

const pill = (kind, text = words(kind)) => h("span", { class: `pill ${kind}` }, text);
const empty = (...text) => h("p", { class: "empty" }, text);
const note = (...text) => h("p", { class: "note" }, text);
const moment = (time, seconds = false) =>
  h("time", { datetime: new Date(time).toISOString() }, timeText(time, seconds));
const button = (text, onclick, more = {}) => h("button", { type: "button", key: text, onclick, ...more }, text);
const toggle = (text, on, onclick) => button(text, onclick, { "aria-pressed": String(Boolean(on)) });
const link = (parameters, ...content) => h("a", { href: address(parameters) }, content);
const field = (label, control) => h("label", { class: "field", key: label }, h("span", {}, label), control);
const joined = (label, ...buttons) => h("div", { class: "joined", role: "group", "aria-label": label }, buttons);

function facts(pairs, kind = "facts") {
  const pair = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: kind, key: kind }, pairs.filter(Boolean).map(pair));
}

function card(title, ...content) {
  return h("section", { class: "card", key: title, "aria-label": title }, h("h2", {}, title), content);
}

function select(value, options, onchange) {
  const choices = options.map(([name, text]) => h("option", { value: name, key: name }, text));
  return h("select", { value, onchange: (event) => onchange(event.target.value) }, choices);
}

/** Long names break after their separators, and not in the middle of a word. */
const breakable = (text) =>
  text
    .split(/(\S{22,})/)
    .map((run, long) => (long % 2 ? run.split(/(?<=[_./:,{])/).map((part, i) => [i > 0 && h("wbr"), part]) : run));

const chip = ([label, value]) => [
  " ",
  h("span", { class: "label" }, h("bdi", {}, breakable(label)), "=", h("bdi", {}, breakable(value))),
];

function seriesName({ series, source }) {
  const [name, labels] = splitKey(series);
  const origin = source && [" ", h("bdi", { class: "origin" }, source)];
  return h("span", { class: "series-name" }, h("bdi", { class: "name" }, breakable(name)), labels.map(chip), origin);
}

const seriesLink = (item, more = {}) => link({ series: item.series, source: item.source, ...more }, seriesName(item));

/** A sentence about a series whose labels are on show already. */
function sentence(text, key) {
  return text.split(key).map((part, i) => [i > 0 && h("bdi", {}, breakable(splitKey(key)[0])), breakable(part)]);
}

const whatHappened = ({ kind, shape }) =>
  kind === "limit"
    ? ({ forecast: "Nearing its limit", crossed: "Past its limit" }[shape] ?? "Limit")
    : kind === "pipeline"
      ? "Trouble in the monitor"
      : capital(words(kind === "anomaly" ? (shape ?? kind) : kind));

const lasted = (item) => durationText((item.ends_at ? ms(item.ends_at) : now(item)) - ms(item.starts_at));

function outcome(item) {
  if (!item.ends_at) return [pill("firing", live ? "open" : "open at the end"), ` for ${lasted(item)}`];
  return `${words(item.resolution ?? "ended")} after ${lasted(item)}`;
}

const severityPills = (item) => [item.severity && pill(item.severity), item.silenced && pill("quiet", "silenced")];
const outcomePill = (name) =>
  pill(
    { sent: "normal", failed: "firing", rejected: "firing", refused: "firing", queued: "warning" }[name] ?? "quiet",
    OUTCOMES[name] ?? words(name),
  );

/** The line breaks where a value is missing. */
function sparkline({ spark = [], firing }) {
  const halves = spark.map((value) => value && value / 2); // so that differences stay finite
  const [low, high] = [lowest(known(halves)), highest(known(halves))];
  const y = (value) => (high > low ? 26 - 24 * ((value - low) / (high - low)) : 14).toFixed(1);
  const move = (value, i) =>
    value == null
      ? ""
      : `${halves[i - 1] == null ? "M" : "L"}${((i / (halves.length - 1)) * 120).toFixed(1)} ${y(value)}`;
  const attributes = { class: `spark${firing ? " alarmed" : ""}`, viewBox: "0 0 120 28", "aria-hidden": "true" };
  return halves.length > 1 && h("svg", attributes, h("path", { d: halves.map(move).join("") }));
}

/** Each column is [heading, function from an item to its cell, class]. On a phone a row becomes a block. */
function table(columns, items) {
  columns = columns.filter(Boolean);
  const cell =
    (item) =>
    ([heading, content, kind]) =>
      h("td", { class: kind, "data-heading": heading }, content(item));
  return h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map(([heading, , kind]) => h("th", { class: kind, scope: "col" }, heading)),
      ),
    ),
    h(
      "tbody",
      {},
      items.map((item) => h("tr", { key: keyOf(item) }, columns.map(cell(item)))),
    ),
  );
}

const keyOf = (item) => `${item.id ?? item.series ?? item.at} ${item.source ?? item.receiver ?? ""}`;

/** `name` is the parameter of the address that holds the offset. */
function pager(name, limit, total) {
  const offset = offsetIn(name);
  const turn = (text, to, off) =>
    button(text, () => off || go({ [name]: to || null }), { "aria-disabled": String(off) });
  return (
    (total > limit || offset > 0) &&
    h(
      "div",
      { class: "pager", key: "pager" },
      h(
        "span",
        {},
        offset < total && `${count(offset + 1)}–${count(Math.min(total, offset + limit))} of ${count(total)}`,
      ),
      turn("Previous", Math.max(0, Math.min(offset, total) - limit), offset === 0),
      turn("Next", offset + limit, offset + limit >= total),
    )
  );
}

const offsetIn = (name) => Math.max(0, Math.floor(Number(route[name])) || 0);

function pagedTable(name, limit, columns, items) {
  return [table(columns, items.slice(offsetIn(name), offsetIn(name) + limit)), pager(name, limit, items.length)];
}

const listed = (title, name, columns, items) => items?.length > 0 && card(title, pagedTable(name, 5, columns, items));

/** What stands in for data that has not come, or null if it has. */
function placeholder({ data, error }) {
  if (error && !(data && isOutage(error)))
    return h("p", { class: "empty error", role: "status" }, capital(error.message));
  return data ? null : empty("Loading…");
}

/** A page of a list from the API. While someone points at it, its rows keep their places. */
function pagedList({ slot, path, parameters, limit, draw, none }) {
  const query = use(slot, path, { ...parameters, offset: offsetIn(slot), limit });
  const standIn = placeholder(query);
  if (standIn) return standIn;
  const latest = query.data[path];
  const pointedAt = document.querySelector(`[data-list="${slot}"]:is(:hover, :has(:focus-visible))`);
  const held = pointedAt && isAttended() && query.shown?.url === query.answered;
  const fresh = new Map(latest.map((item) => [keyOf(item), item]));
  const items =
    held && query.shown?.items.length ? query.shown.items.map((item) => fresh.get(keyOf(item)) ?? item) : latest;
  query.shown = { url: query.answered, items };
  const behind = items.map(keyOf).join() !== latest.map(keyOf).join();
  return [
    h("div", { "data-list": slot, key: "list" }, items.length ? draw(items) : empty(none)),
    behind && h("p", { class: "held", key: "held" }, "Changed. Held still while you point at it."),
    pager(slot, limit, query.data.total),
  ];
}

/** A search box and a choice of orders, which are kept in the address. `lists` start again from their first page. */
function listTools(label, orders, lists, ...more) {
  const change = (changes, replace) =>
    go({ ...Object.fromEntries(lists.map((list) => [list, null])), ...changes }, replace);
  const search = h("input", {
    type: "search",
    value: route.q ?? "",
    maxlength: 1000,
    spellcheck: "false",
    autocapitalize: "off",
    placeholder: 'Words, or cpu{host="a"}',
    "aria-label": label,
    oninput: (event) => change({ q: event.target.value }, true),
  });
  return h(
    "div",
    { class: "tools", key: "tools" },
    search,
    more,
    field(
      "Sort",
      select(route.sort ?? orders[0][0], orders, (sort) => change({ sort })),
    ),
  );
}
