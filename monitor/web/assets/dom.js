// The page's scripts are joined into one module, in the order that page.py lists them.
// A view describes what it wants with `h`, and `patch` changes only what differs, so that focus, selection and
// scroll outlive a refresh. Text enters the document here alone, as text nodes: nothing is parsed as HTML.

const {
  detectors: MEANINGS,
  library: libraryPath,
  report,
  packed,
} = JSON.parse(document.getElementById("data").textContent);
const live = !report;

/** The text of a part that a report carries compressed. */
function unpacked(name) {
  const text = atob(packed[name]);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const SVG_TAGS = new Set(["svg", "path"]);
const REORDERING = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

/** Characters that would reverse the text after them are spelled out. */
const spelled = (text) => text.replace(REORDERING, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

const flattened = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `key` tells an element from its siblings. Lists of children are flattened; null, false and "" are left out. */
const h = (tag, attributes = {}, ...children) => ({ tag, attributes, children: flattened(children) });

const identityOf = ({ tag, attributes }) => (tag ? `${tag} ${attributes.key ?? ""}` : "text");

function created(wanted) {
  const { tag } = wanted;
  const node = !tag
    ? new Text()
    : SVG_TAGS.has(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
  return Object.assign(node, { identity: identityOf(wanted), given: {} });
}

let lastInput = -Infinity;
for (const type of ["pointermove", "keydown"]) {
  addEventListener(type, (event) => event.pointerType !== "touch" && (lastInput = performance.now()), true);
}

/** A pointer or a selection that was left behind must not freeze the page. */
const isAttended = () => performance.now() - lastInput < 20_000;

const isBeingSelected = (node) =>
  isAttended() &&
  !document.activeElement.matches("input, select") &&
  !getSelection().isCollapsed &&
  getSelection().containsNode(node, true);

function update(node, wanted) {
  if (!wanted.tag) {
    const text = spelled(String(wanted));
    if (node.data !== text && !isBeingSelected(node)) node.data = text;
    return;
  }
  if (!wanted.attributes.config) patch(node, wanted.children);
  for (const name of Object.keys({ ...node.given, ...wanted.attributes })) {
    const value = wanted.attributes[name];
    if (name === "key" || value === node.given[name]) continue;
    if (name.startsWith("on") || name === "config") node[name] = value;
    else if (name === "value" && node.localName !== "option") node.value !== value && (node.value = value);
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.given = wanted.attributes;
}

function grouped(items, nameOf) {
  const groups = new Map();
  for (const item of items) groups.get(nameOf(item))?.push(item) ?? groups.set(nameOf(item), [item]);
  return groups;
}

function patch(parent, children) {
  const spare = grouped(parent.childNodes, (node) => node.identity);
  const nodes = flattened(children).map((wanted) => {
    const node = spare.get(identityOf(wanted))?.shift() ?? created(wanted);
    update(node, wanted);
    return node;
  });
  for (const left of spare.values()) for (const node of left) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving a node would take the focus from it, so the others move around it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Browsers may refuse storage, such as to a file that is opened from a mail. */
function remembered(storage, name, value) {
  try {
    if (value === undefined) return window[storage].getItem(name);
    window[storage].setItem(name, value);
  } catch {}
  return null;
}
