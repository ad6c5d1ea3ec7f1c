// Series keys and matchers. A report has no server to ask, so it searches here; a test compares the two.

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const TERM = String.raw`\s*(${QUOTED}|[^\s=!,"']+)\s*(=~|!~|!=|=)\s*(${QUOTED}|[^\s,"']*)\s*(?:,\s*|$)`;
const PLAIN_NAME = /^[\w.:/-]+$/;

const unescaped = (text) => text.replace(/\\(.)/gs, "$1");
const quoted = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;
const unquoted = (text) => (/^["']/.test(text) ? text.slice(1, -1).replace(/\\([\\"'])/g, "$1") : text);
const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** A key's name, and its labels as pairs. */
function splitKey(key) {
  const [name] = key.match(/^(?:[^\\{]|\\.)*/s);
  const pairs = key.slice(name.length).matchAll(/[{,]((?:[^\\=]|\\.)*)="((?:[^\\"]|\\.)*)"/gs);
  return [unescaped(name), [...pairs].map(([, label, value]) => [unescaped(label), unescaped(value)])];
}

/** The matcher for series that have this name, unless it is null, and these labels. */
function matcherFor(name, labels) {
  const plain = name == null || PLAIN_NAME.test(name);
  const tests = [...(plain ? [] : [["__name__", name]]), ...labels];
  const terms = tests.map(([label, value]) => `${PLAIN_NAME.test(label) ? label : quoted(label)}=${quoted(value)}`);
  return (plain ? (name ?? "") : "") + (terms.length ? `{${terms.join(", ")}}` : "");
}

/** A test of a key. Throws if the text is no matcher. */
function matcherTest(text) {
  const [, head, body = ""] = text.trim().match(/^([^{}=]*)(?:\{(.*)\})?$/s) ?? [];
  const terms = [...body.trim().matchAll(new RegExp(TERM, "gsy"))];
  if (head == null || terms.map(([term]) => term).join("") !== body.trim()) {
    throw new Error(`${text} is not a matcher; write it like cpu{host="a"}`);
  }
  const whole = (pattern) => new RegExp(`^(?:${pattern})$`, "s");
  const tests = terms.map(([, label, operator, value]) => [
    unquoted(label),
    whole(operator.includes("~") ? unquoted(value) : literal(unquoted(value))),
    operator[0] === "=",
  ]);
  if (head.trim()) tests.push(["__name__", whole(head.trim().split("*").map(literal).join(".*")), true]);
  return (key) => {
    const [name, labels] = splitKey(key);
    const values = new Map([...labels, ["__name__", name]]);
    return tests.every(([label, pattern, wanted]) => pattern.test(values.get(label) ?? "") === wanted);
  };
}

/** Text with a test in braces, or one word with a `*`, is a matcher. Other text is words, whatever their letter case and quotes. */
function searchTest(text = "") {
  const folded = (part) => part.toLowerCase().replace(/["\\]/g, "");
  const wanted = folded(text).trim().split(/\s+/);
  if (/\{\s*\}|\{[^{}]*[=~]|^[^\s*]*\*\S*$/.test(text.trim())) return matcherTest(text);
  return (key) => wanted.every((word) => folded(key).includes(word));
}
