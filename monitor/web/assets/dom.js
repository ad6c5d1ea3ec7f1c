// The page's scripts are joined into one module, in the order that page.py lists them.
// Elements are only ever built here, and text enters them as text nodes: nothing is parsed as HTML.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

/** Replace an element's content. Lists are flattened; null, false and "" are left out. */
function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A function that loads data and draws it, unless a later call has overtaken it or nothing changed. */
function refresher(load, draw) {
  let calls = 0;
  let drawn;
  return async () => {
    const call = ++calls;
    const data = await load();
    const text = JSON.stringify(data);
    if (call !== calls || text === drawn) return;
    drawn = text;
    draw(data);
  };
}
