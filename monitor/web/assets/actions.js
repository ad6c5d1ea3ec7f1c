// Acting in place. Each action is a form in the page's one dialog.
// The token travels in a header and never in a cookie, so no other site can make the browser act.

const TOKEN_KEY = `token ${ROOT}`;
const PREVIEWED = 8;
const SAID_FOR = 8 * SECOND;
const dialog = document.querySelector("dialog");

let token = remembered("sessionStorage", TOKEN_KEY) ?? "";
let form = null;
let said = null;

dialog.onclose = () => {
  if (!dialog.open) form = null;
  render();
  if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
};

/** `content` draws the form from its values, and `send` gives its method, path and body. */
function openForm(action) {
  form = { values: {}, needsToken: !token, ...action };
  render();
  dialog.showModal();
}

function input(label, name, more = {}) {
  const { values } = form;
  const oninput = (event) => ((values[name] = event.target.value), render());
  return field(
    label,
    h("input", { value: values[name] ?? "", oninput, spellcheck: "false", autocapitalize: "off", ...more }),
  );
}

async function submit(event) {
  event.preventDefault();
  const sent = form;
  if (sent.sending) return;
  const tried = sent.needsToken ? sent.values.token : token;
  const headers = {
    "X-Monitor-Token": String.fromCharCode(...new TextEncoder().encode(tried)),
    "Content-Type": "application/json",
  };
  try {
    sent.sending = true;
    const [method, path, body] = sent.send(sent.values);
    const answer = await request(path, { method, headers, body: body && JSON.stringify(body) });
    remembered("sessionStorage", TOKEN_KEY, (token = tried));
    say(sent.done(answer));
    askAgain();
    if (form === sent) dialog.close();
  } catch (error) {
    Object.assign(sent, {
      error: capital(error.message),
      sending: false,
      needsToken: sent.needsToken || error.status === 401,
    });
  }
  render();
}

function say(text) {
  const saying = (said = { text });
  setTimeout(() => said === saying && ((said = null), render()), SAID_FOR);
}

function formView() {
  const writable = status()?.writable !== false;
  return (
    form &&
    h(
      "form",
      { onsubmit: submit },
      h("h2", { id: "dialog-title" }, form.title),
      form.content(form.values),
      writable &&
        form.needsToken &&
        input("Token", "token", { type: "password", required: true, autocomplete: "current-password" }),
      !writable &&
        h(
          "p",
          { class: "error" },
          "The monitor takes no changes until it has a token. Set http.token or MONITOR_TOKEN.",
        ),
      form.error && h("p", { class: "error", role: "alert", key: "error" }, form.error),
      h(
        "div",
        { class: "buttons", key: "buttons" },
        button("Cancel", () => dialog.close()),
        h("button", { class: "primary", disabled: !writable }, form.verb),
      ),
    )
  );
}

function preview(match) {
  if (!match?.trim()) return note("Write a matcher to see what it selects.");
  const query = use("preview", "series", { match, limit: PREVIEWED });
  const { total, series = [] } = query.data ?? {};
  const shownFiring = series.filter((line) => line.firing).length; // they come first
  const firing =
    shownFiring < PREVIEWED
      ? { total: shownFiring }
      : use("preview firing", "series", { match, state: "firing", limit: 0 }).data;
  return h(
    "div",
    { class: "preview", key: "preview", "aria-live": "polite" },
    placeholder(query) ?? [
      h(
        "p",
        { class: !total && "error" },
        total
          ? `It matches ${plural(total, "series")}${firing ? `, ${count(firing.total)} firing` : ""}.`
          : "It matches no series.",
      ),
      h(
        "ul",
        {},
        series.map((line) => h("li", { key: line.series }, seriesName(line), line.firing && [" ", pill("firing")])),
      ),
      total > series.length && note(`And ${count(total - series.length)} more.`),
    ],
  );
}

const matcherInput = (values) => [
  input("Matcher", "matcher", { required: true, class: "code" }),
  preview(values.matcher),
];
const timeInput = (label, name, required) =>
  input(`${label} (${utc ? "UTC" : "local time"})`, name, { type: "datetime-local", step: 1, required });
const enteredTime = (text) => (text ? new Date(utc ? `${text}Z` : text).toISOString() : undefined);
const idPath = (path, id) => `${path}/${encodeURIComponent(id)}`;

const silence = (matcher) =>
  openForm({
    title: "Silence",
    verb: "Silence",
    values: { matcher, for: "2h" },
    content: (values) => [
      matcherInput(values),
      h(
        "div",
        { class: "pair" },
        input("For", "for", { required: true, pattern: DURATION, title: "Such as 30m, 2h or 7d" }),
        timeInput("From, if not now", "from"),
      ),
      input("Comment", "comment", { maxlength: 1000 }),
    ],
    send: ({ matcher, for: duration, comment, from }) => [
      "POST",
      "silences",
      { matcher, for: duration, comment, starts_at: enteredTime(from) },
    ],
    done: ({ starts_at, ends_at, warning }) =>
      `${ms(starts_at) > Date.now() + MINUTE ? `To be silenced from ${timeText(starts_at)}` : "Silenced"} until ${timeText(ends_at)}. ${warning ? capital(warning) : ""}`,
  });

const relearn = (matcher) =>
  openForm({
    title: "Relearn",
    verb: "Forget and relearn",
    values: { matcher },
    content: (values) => [
      note(
        "What these series have learned is forgotten, and their open anomalies end. Limits still hold. This cannot be undone.",
      ),
      matcherInput(values),
    ],
    send: ({ matcher }) => ["POST", "relearn", { matcher }],
    done: ({ relearned }) =>
      relearned ? `Relearning ${plural(relearned, "series")}.` : "No series matches, so nothing changed.",
  });

const VERDICTS = {
  useful: "This was worth hearing of. Alerts like it will keep coming.",
  wrong: "Nobody needed to hear of this. Alerts like it will be held back, and worse ones still sent.",
};

function reach(incident, verdict) {
  const query = use("reach", "feedback/reach", { incident, verdict });
  const { total, series = [], siblings = [], together } = query.data ?? {};
  return h(
    "div",
    { class: "preview", key: "preview", "aria-live": "polite" },
    placeholder(query) ?? [
      h("p", {}, `It applies to ${plural(total, "series")}:`),
      h(
        "ul",
        {},
        series.slice(0, PREVIEWED).map((key) => h("li", {}, seriesName({ series: key }))),
      ),
      total > PREVIEWED && note(`And ${count(total - PREVIEWED)} more.`),
      together &&
        h("p", {}, "It holds back only these symptoms together, on any series with the labels that these share."),
      siblings.length > 0 &&
        h("p", {}, h("b", {}, "It also quietens every other series of "), breakable(siblings.join(", ")), "."),
    ],
  );
}

/** `id` is an incident's or a problem's. */
const judge = (id, verdict) =>
  openForm({
    title: `Mark as ${verdict}`,
    verb: `Mark as ${verdict}`,
    content: () => [note(VERDICTS[verdict]), reach(id, verdict), input("Comment", "comment", { maxlength: 200 })],
    send: ({ comment }) => ["POST", "feedback", { incident: id, verdict, comment }],
    done: ({ verdicts }) => `Marked ${plural(verdicts?.length ?? 1, "alert")} as ${verdict}.`,
  });

const verdictButtons = (id) =>
  Object.keys(VERDICTS).map((verdict) => button(capital(verdict), () => judge(id, verdict)));

const missed = (matcher, time) =>
  openForm({
    title: "Report a missed incident",
    verb: "Report",
    values: { matcher, at: time && plotTime(time).slice(0, 19) },
    content: (values) => [
      note("Something went wrong at this time, and no alert came. To fill in the time, first click the chart."),
      timeInput("When", "at", true),
      matcherInput(values),
      input("Comment", "comment", { maxlength: 200 }),
    ],
    send: ({ matcher, at, comment }) => [
      "POST",
      "feedback",
      { matcher, verdict: "missed", at: enteredTime(at), comment },
    ],
    done: ({ peak_score }) =>
      peak_score == null
        ? "Nothing unusual is remembered near that time, so this changes nothing."
        : `Departures like this one, which scored ${scoreText(peak_score)}, will now alert.`,
  });

const markChange = (matcher) =>
  openForm({
    title: "Mark a change",
    verb: "Mark",
    values: { matcher },
    content: (values) => [input("What changed", "note", { required: true, maxlength: 200 }), matcherInput(values)],
    send: ({ matcher, note }) => ["POST", "changes", { matcher, note }],
    done: ({ warning }) => `The change is marked. ${warning ? capital(warning) : ""}`,
  });

/** A button that ends a silence, or withdraws a verdict or a change. */
const removal = (verb, what, path, item, description) =>
  button(verb, () =>
    openForm({
      title: `${verb} this ${what}`,
      verb: `${verb} ${what}`,
      content: () => h("p", {}, h("code", {}, description)),
      send: () => ["DELETE", idPath(path, item.id)],
      done: () => `The ${what} is gone.`,
    }),
  );
