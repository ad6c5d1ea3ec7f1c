// The frame around every view, and the loop that keeps a live page fresh.

const REFRESH_INTERVAL = 5 * SECOND;
const TITLE = document.title;
const VIEWS = new Map(
  Object.entries(
    live
      ? {
          problems: problemsView,
          incidents: incidentsView,
          series: seriesListView,
          silences: silencesView,
          activity: activityView,
        }
      : { summary: summaryView, incidents: incidentsView, series: seriesListView },
  ),
);

const viewName = () =>
  "problem" in route ? HOME : "series" in route ? "series" : VIEWS.has(route.view) ? route.view : HOME;
const view = () => ("problem" in route ? problemView : "series" in route ? seriesView : VIEWS.get(viewName()))();

/** A page that has lost its daemon must say so: its last news may be that nothing is wrong. */
function troubles(state) {
  const lost = outage();
  const since = lost?.at ? `as it was at ${clockText(lost.at, true)}` : "out of date";
  return [
    lost && `The monitor does not answer: ${lost.error.message}. This page is ${since}.`,
    ...(state?.troubles ?? []),
  ].filter(Boolean);
}

const pressing = (state) => (state ? state.problems - state.severities.info : 0);

function header(state, troubled) {
  const tab = (name) =>
    h(
      "a",
      { href: address({ view: name }), "aria-current": name === viewName() && "page" },
      capital(name),
      name === "problems" && pressing(state) > 0 && [" ", h("b", { class: "count" }, count(pressing(state)))],
    );
  const chooseZone = (zone) => () => (remembered("localStorage", "zone", zone), (utc = zone === "utc"), render());
  const health = outage()
    ? pill("firing", "no answer")
    : troubled
      ? pill("firing", "in trouble")
      : state?.trial
        ? pill("warning", "trial")
        : state && pill("normal", "live");
  return h(
    "header",
    {},
    button("Skip to content", () => document.querySelector("main").focus(), { class: "skip" }),
    h(
      "a",
      { class: "brand", href: address({}) },
      h("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: "M1 15h6l4-11 4 16 3-5h5" })),
      h("span", {}, "Anomaly monitor"),
    ),
    h("nav", { "aria-label": "Views" }, [...VIEWS.keys()].map(tab)),
    h(
      "div",
      { class: "state" },
      live && health,
      joined("Time zone", toggle("Local", !utc, chooseZone("local")), toggle("UTC", utc, chooseZone("utc"))),
    ),
  );
}

function render() {
  beginQueries();
  const focused = document.activeElement;
  const [state, content, formContent] = [status(), view(), formView()];
  const wrong = troubles(state);
  const trial =
    state?.trial &&
    h(
      "p",
      { class: "banner", key: "trial" },
      h("strong", {}, "Nobody is being told. "),
      "No receiver is configured. ",
      link({ view: "activity" }, "See what would have been sent."),
    );
  patch(document.getElementById("page"), [
    header(state, wrong.length > 0),
    h(
      "div",
      { class: "troubles", key: "troubles", role: "alert", tabindex: wrong.length > 0 && 0 },
      wrong.map((text) => h("p", {}, text)),
    ),
    h(
      "main",
      { tabindex: -1, "aria-busy": String(waiting()) },
      trial,
      h("div", { class: "view", key: subjectOf(route) }, content),
    ),
    h("div", { class: "toast", key: "toast", role: "status" }, said && h("p", {}, said.text)),
  ]);
  patch(dialog, [formContent]);
  if (!focused.isConnected && !dialog.open) document.querySelector("main").focus({ preventScroll: true });
  const subject = document.querySelector("h1").textContent;
  const marks = `${wrong.length ? "(!) " : ""}${pressing(state) ? `(${count(pressing(state))}) ` : ""}`;
  document.title = marks + (subject === TITLE ? TITLE : `${subject} · ${TITLE}`);
  arrive(!waiting());
}

let rendering = null;

function renderSoon() {
  rendering ??= setTimeout(() => {
    rendering = null;
    render();
  });
}

/** A hidden tab asks only for what its title shows. */
function refresh() {
  if (document.hidden) queries.get("status").generation = null;
  else askAgain();
  render();
}

history.scrollRestoration = "manual";
addEventListener("popstate", follow);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
follow();
if (live) {
  setInterval(refresh, REFRESH_INTERVAL);
  document.addEventListener("visibilitychange", refresh);
}
