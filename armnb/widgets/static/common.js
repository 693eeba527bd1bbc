// Helpers that all widgets share. Users' text only ever becomes text nodes and attribute values, never markup.

function fill(node, properties, children) {
  for (const [key, value] of Object.entries(properties ?? {})) {
    // A handler's result is dropped, because `false` would cancel the event.
    if (key.startsWith("on")) node[key] = (node.handlers ??= {})[key] = (event) => void value(event);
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

// Like `refill`, but an old node with the same tag and `data-key` as a new node is kept and updated. So the focus,
// selected text and a click in progress all survive an update from Python.
function update(node, ...children) {
  const keyOf = (child) => `${child.nodeName} ${child.dataset?.key ?? ""}`;
  const spare = Map.groupBy([...node.childNodes].reverse(), keyOf);
  const fresh = [...fill(new DocumentFragment(), {}, children).childNodes];
  const wanted = fresh.map((child) => {
    const old = spare.get(keyOf(child))?.pop();
    return old ? copyInto(old, child) : child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

function copyInto(old, fresh) {
  if (old instanceof Text) return old.data === fresh.data ? old : Object.assign(old, { data: fresh.data });
  const { value, checked } = fresh;
  const wasAllSelected = old === document.activeElement && old.selectionEnd - old.selectionStart === old.value?.length;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const key in { ...old.handlers, ...fresh.handlers }) old[key] = fresh[key];
  old.handlers = fresh.handlers;
  update(old, [...fresh.childNodes]);
  if (old.type === "checkbox") old.checked = checked;
  else if (old.matches("input, select") && !old.isBeingTyped) {
    if (old.value !== value) old.value = value;
    if (wasAllSelected) old.select();
  }
  return old;
}

// Returns a field that shows the current value, except during typing. Enter, or leaving the field, commits the text.
function textField(label, text, commit, { onEnter, ...properties } = {}) {
  const finish = ({ target }) => {
    if (!target.isBeingTyped) return;
    target.isBeingTyped = false;
    commit(target.value, target);
  };
  return html("input", {
    "aria-label": label,
    value: text ?? "",
    spellcheck: "false",
    oninput: ({ target }) => (target.isBeingTyped = true),
    onchange: finish,
    onblur: finish,
    onkeydown: (event) => {
      if (event.key === "Enter" || isSaveKey(event)) finish(event);
      if (event.key === "Enter") onEnter?.();
    },
    ...properties,
  });
}

const isSaveKey = (event) => (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";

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

// The colour for a value from -1 to 1: orange for more, and blue for less. Graphs and tables share it.
const heatColour = (heat) =>
  `color-mix(in srgb, ${heat < 0 ? "#1e88e5" : "#f4511e"} ${70 * Math.abs(heat)}%, var(--paper))`;

// Returns a name in the form that searches compare: in lower case, and without spaces or punctuation.
const searchable = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

// Returns the position of a pointer event within an element.
function positionIn(element, event) {
  const { left, top } = element.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

// Scrolls a box, but not the notebook around it, so that an element in the box is visible.
function scrollWithin(box, element) {
  const [outer, inner] = [box.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.top < outer.top + inner.height || inner.bottom > outer.top + box.clientHeight)
    box.scrollTop += inner.top - outer.top - box.clientHeight / 2;
  if (inner.left < outer.left || inner.right > outer.left + box.clientWidth)
    box.scrollLeft += inner.left - outer.left - box.clientWidth / 2;
}

function shorten(text, width) {
  const half = Math.floor(width / 2);
  return text.length <= width ? text : `${text.slice(0, half)}…${text.slice(text.length - (width - half - 1))}`;
}

// Follows a drag: calls `move(event)` as it moves, and then `end(event, hasMoved)`. A press that stays within a few
// pixels counts as a click.
function follow(target, down, move, end) {
  const over = new AbortController();
  let hasMoved = false;
  target.setPointerCapture(down.pointerId);
  const listen = (type, listener) => target.addEventListener(type, listener, { signal: over.signal });
  listen("pointermove", (event) => {
    hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 4;
    if (hasMoved) move?.(event);
  });
  listen("pointerup", (event) => (over.abort(), end?.(event, hasMoved)));
  listen("pointercancel", () => over.abort());
}

// Calls `action` once the calls to the returned function have paused.
function debounced(milliseconds, action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
