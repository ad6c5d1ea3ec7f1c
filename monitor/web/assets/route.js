// The address holds all that a view shows. Going back returns to the scroll position and the link that was left.

let route = {};
let entry;
const places = new Map();
/** Where to scroll and focus once the view has its data. */
let arrival = null;

function address(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(given.length ? given : { view: HOME })}`;
}

const HOME = live ? "problems" : "summary";
const subjectOf = ({ view, problem, series, source }) => JSON.stringify([view ?? HOME, problem, series, source]);

/** Change the present view. With `replace`, Back skips the change. */
function go(changes, replace = false) {
  const url = address({ ...route, ...changes });
  if (replace) history.replaceState(history.state, "", url);
  else history.pushState(null, "", url);
  follow();
}

function follow() {
  const before = route;
  places.set(entry, { scroll: scrollY, link: document.activeElement?.getAttribute("href") });
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  const first = entry === undefined;
  entry = history.state.entry;
  route = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (subjectOf(route) !== subjectOf(before) || route.incident !== before.incident) {
    arrival = first ? null : (places.get(entry) ?? { scroll: 0 });
    document.querySelector("dialog").close();
  }
  render();
}

function arrive(settled) {
  if (!arrival) return;
  scrollTo(0, arrival.scroll);
  if (!settled) return;
  const link = [...document.querySelectorAll("main a")].find((a) => a.getAttribute("href") === arrival.link);
  (link ?? document.querySelector("main")).focus({ preventScroll: true });
  arrival = null;
}
