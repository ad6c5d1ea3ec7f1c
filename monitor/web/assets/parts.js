// Pieces that both views are made of.

const OUTCOMES = { sent: "sent", trial: "would have been sent" };

const pill = (kind, text = words(kind)) => el("span", { class: `pill ${kind}` }, text);
const stack = () => el("div", { class: "stack" });
const empty = (text) => el("p", { class: "empty" }, text);
const facts = (pairs) => el("dl", {}, pairs.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
const moment = (time) => el("time", { datetime: time, title: `${timeText(time, true)} UTC` }, timeText(time));

function card(title, ...content) {
  return el("section", { class: "card", "aria-label": title }, el("h2", {}, title), content);
}

function tiles(entries) {
  const tile = ([name, value, kind = ""]) => el("div", { class: `tile ${kind}` }, el("span", {}, name), el("strong", {}, value));
  return el("div", { class: "tiles" }, entries.map(tile));
}

function seriesName({ name, labels, source: file }) {
  const chip = ([label, value]) => el("span", { class: "label" }, el("bdi", {}, label), "=", el("bdi", {}, value));
  const origin = file && el("span", { class: "origin" }, file);
  return el("span", { class: "series-name" }, el("bdi", { class: "name" }, name), Object.entries(labels).map(chip), origin);
}

function seriesLink(item, incident = null) {
  const parameters = Object.entries({ series: item.series, source: item.source, incident }).filter(([, v]) => v != null);
  return el("a", { href: `#${new URLSearchParams(parameters)}` }, seriesName(item));
}

/** Each column is [heading, function from an item to its cell, class]. */
function table(columns, items) {
  const cell = (item) => ([, content, kind]) => el("td", { class: kind }, content(item));
  return el(
    "table", {},
    el("thead", {}, el("tr", {}, columns.map(([heading, , kind]) => el("th", { class: kind }, heading)))),
    el("tbody", {}, items.map((item) => el("tr", { class: item.firing && "alarmed" }, columns.map(cell(item))))),
  );
}

function pager({ offset, limit, total }, turnTo) {
  const turn = (text, to, disabled) => el("button", { disabled, onclick: () => turnTo(to) }, text);
  return total > limit && el(
    "nav", { class: "pager" },
    el("span", {}, `${count(offset + 1)}–${count(Math.min(total, offset + limit))} of ${count(total)}`),
    turn("Previous", offset - limit, offset === 0),
    turn("Next", offset + limit, offset + limit >= total),
  );
}

/** A list that is loaded one page at a time. `position` holds its offset, and outlives the view. */
function pagedList(position, limit, load, draw) {
  const element = el("div");
  function turnTo(offset) {
    position.offset = offset;
    guarded(refresh);
  }
  const refresh = refresher(
    async () => ({ offset: position.offset, limit, ...(await load({ offset: position.offset, limit })) }),
    (page) => (page.offset && page.offset >= page.total ? turnTo(0) : show(element, draw(page), pager(page, turnTo))),
  );
  return { element, refresh };
}

/** The same for items that are at hand. */
function pagedItems(position, limit, items, draw) {
  const element = el("div");
  function turnTo(wanted) {
    const offset = (position.offset = wanted < items.length ? wanted : 0);
    return show(element, draw(items.slice(offset, offset + limit)), pager({ offset, limit, total: items.length }, turnTo));
  }
  return turnTo(position.offset);
}

/** For places where the series' labels are on show already. */
const shortSummary = ({ summary, series, name }) => summary.replace(series, () => name);

function incidentOutcome(incident) {
  if (!incident.ends_at) return pill("firing");
  const lasted = durationText(Date.parse(incident.ends_at) - Date.parse(incident.starts_at));
  return `${words(incident.resolution ?? "ended")} after ${lasted}`;
}

function noticeList(notices) {
  const item = (notice) => el(
    "li", {},
    el("div", { class: "text" }, notice.title),
    el(
      "div", { class: "meta" },
      pill(notice.outcome === "sent" ? "normal" : "quiet", OUTCOMES[notice.outcome] ?? words(notice.outcome)),
      moment(notice.at),
      notice.outcome !== "trial" && notice.receiver && el("span", {}, notice.receiver),
    ),
  );
  return el("ul", { class: "items" }, notices.map(item));
}

function silenceTable(silences) {
  return table(
    [
      ["Matcher", (silence) => el("code", {}, silence.matcher)],
      ["Comment", (silence) => silence.comment],
      ["Until", (silence) => moment(silence.ends_at), "tight"],
    ],
    silences,
  );
}
