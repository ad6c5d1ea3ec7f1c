// Chooses the view from the address, and keeps a live page fresh.

const REFRESH_INTERVAL = 5 * SECOND;
const TITLE = document.title;
const trouble = el("p", { class: "banner alarmed", role: "alert", hidden: true });
let view;

function setTrouble(text) {
  show(trouble, text).hidden = !text;
}

/** A page that has lost its daemon must say so: its last news may be that nothing is firing. */
async function guarded(work) {
  try {
    await work();
  } catch (error) {
    console.warn(error);
    show(document.getElementById("status"), pill("firing", "no answer"));
    setTrouble(`The monitor does not answer, so this page is out of date (${error.message}).`);
  }
}

async function refreshStatus() {
  const status = await source.status();
  const { live, ready, detail } = status.health;
  const well = live && ready;
  show(document.getElementById("status"), "Times are UTC", well ? pill("normal", "live") : pill("warning", "not ready"));
  setTrouble(!well && `The monitor is not scoring current points${detail ? `: ${detail}` : "."}`);
  document.title = status.firing ? `(${count(status.firing)}) ${TITLE}` : TITLE;
  view.setStatus?.(status);
}

const refresh = () => guarded(() => Promise.all([source.live && refreshStatus(), view.refresh()]));

function route() {
  const parameters = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  view = "series" in parameters ? seriesView(parameters) : source.live ? liveOverview() : reportOverview();
  show(document.querySelector("main"), trouble, view.content);
  scrollTo(0, 0);
  return refresh();
}

addEventListener("hashchange", route);
if (!source.live) show(document.getElementById("status"), el("strong", {}, TITLE), "Times are UTC");
await route();
while (source.live) {
  await new Promise((wake) => setTimeout(wake, REFRESH_INTERVAL));
  while (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  await refresh();
}
