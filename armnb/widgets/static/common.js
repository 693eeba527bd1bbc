// What all widgets share. Users' text only ever becomes text nodes and attribute values, never markup.

function fill(node, properties, children) {
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, properties, ...children) => fill(document.createElement(tag), properties, children);
const svg = (tag, properties, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

const button = (text, onclick, properties) => html("button", { type: "button", onclick, ...properties }, text);
const labelled = (text, control) => html("label", {}, html("span", {}, text), control);

// Each option is a text, or a [value, text] pair.
function setOptions(select, options, value) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  refill(
    select,
    pairs.map(([key, text]) => html("option", { value: key }, text)),
  );
  if (value !== undefined) select.value = value;
  return select;
}

const dropdown = (label, options, value, choose, properties) =>
  setOptions(
    html("select", { "aria-label": label, onchange: (event) => choose(event.target.value), ...properties }),
    options,
    value,
  );

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function duration(microseconds) {
  const size = Math.abs(microseconds);
  const [unit, scale] = size >= 999500 ? ["s", 1e6] : size >= 999.5 ? ["ms", 1e3] : ["µs", 1];
  return `${Number((microseconds / scale).toPrecision(3))} ${unit}`;
}

function shorten(text, width) {
  const half = Math.floor(width / 2);
  return text.length <= width ? text : `${text.slice(0, half)}…${text.slice(text.length - (width - half - 1))}`;
}

// Calls `move(event)` and then `end(event, hasMoved)`. A press that stays within a few pixels is a click.
function follow(target, down, move, end) {
  const over = new AbortController();
  let hasMoved = false;
  target.setPointerCapture(down.pointerId);
  const listen = (type, listener) => target.addEventListener(type, listener, { signal: over.signal });
  listen("pointermove", (event) => {
    hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 4;
    if (hasMoved) move(event);
  });
  listen("pointerup", (event) => (over.abort(), end?.(event, hasMoved)));
  listen("pointercancel", () => over.abort());
}

// Makes a widget's module of `build(tools)`, which returns its elements. All that it watches ends with the view.
function widget(name, build) {
  const render = ({ model, el }) => {
    const endings = [];
    const alert = html("div", { class: "alert", role: "alert", hidden: true });
    const complain = (text) => Object.assign(alert, { textContent: text, hidden: !text });
    const listen = (event, listener) => {
      model.on(event, listener);
      endings.push(() => model.off(event, listener));
    };
    const watch = (trait, show) => {
      listen(`change:${trait}`, () => show(model.get(trait)));
      show(model.get(trait));
    };
    const observe = (observer, ...target) => {
      observer.observe(...target);
      endings.push(() => observer.disconnect());
    };
    const send = (action, fields = {}, buffers = []) => model.send({ action, ...fields }, undefined, buffers);
    const choose = (trait, value) => {
      model.set(trait, value);
      model.save_changes();
    };
    // The attribute keeps JupyterLab's own shortcuts, such as "d d" for deleting the cell, away from these keys.
    const root = html("div", { class: `armnb armnb-${name} mathjax_ignore`, "data-lm-suppress-shortcuts": "true" });
    el.append(root);
    watch("error", complain);
    refill(root, build({ model, root, alert, complain, listen, watch, observe, send, choose }));
    return () => endings.forEach((end) => end());
  };
  return { render };
}
