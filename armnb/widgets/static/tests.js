// LayerTests: the filters, the matrix of results, and one case in full.

const ROWS_AT_FIRST = 150;
const MARKS = { passed: "✓ passed", failed: "✗ failed", unsupported: "– unsupported" };
const SHOW_AS = { "tables or heat maps": undefined, tables: false, "heat maps": true };

function filterBar({ filters, layers, dtypes, backends }, filter) {
  const choice = (label, name, values) =>
    dropdown(label, [["", `any ${label.toLowerCase()}`], ...values], filters[name], (value) =>
      filter({ [name]: value }),
    );
  const tick = (backend) => {
    const others = filters.hidden_backends.filter((each) => each !== backend);
    const onchange = ({ target }) => filter({ hidden_backends: target.checked ? others : [...others, backend] });
    const checked = !filters.hidden_backends.includes(backend);
    return html("label", {}, html("input", { type: "checkbox", checked, onchange }), backend);
  };
  return [
    choice("Layer", "layer", layers),
    choice("Type", "dtype", dtypes),
    choice("Result", "status", Object.keys(MARKS)),
    backends.map(tick),
  ];
}

// Returns the table of the cases that pass the filters, with the failed cases first.
function resultsMatrix({ cases, backends, filters }, progress, limit, { open, showAll }) {
  const columns = backends.filter((backend) => !filters.hidden_backends.includes(backend));
  const results = new Map(progress.rows.map(([test, backend, ...outcome]) => [`${test}\n${backend}`, outcome]));
  const outcome = (test, backend) => results.get(`${test}\n${backend}`) ?? [];
  const has = ([test], status) => columns.some((backend) => outcome(test, backend)[0] === status);
  const wanted = cases.filter((each) => !filters.status || has(each, filters.status));
  const rows = [...wanted.filter((each) => has(each, "failed")), ...wanted.filter((each) => !has(each, "failed"))];
  const cell = (test, backend, isFirst) => {
    const [status, reason] = outcome(test, backend);
    const properties = { class: status ?? "unrun", title: reason, tabindex: isFirst ? 0 : -1, "data-test": test };
    return html(
      "td",
      {},
      button(MARKS[status] ?? "open", () => open(test, backend), properties),
    );
  };
  const row = (each, place) =>
    html(
      "tr",
      { "data-key": each[0] },
      each.map((text) => html("td", {}, text)),
      columns.map((backend, column) => cell(each[0], backend, place + column === 0)),
    );
  const head = ["Test", "Layer", "Type", ...columns].map((text) => html("th", {}, text));
  const foot =
    rows.length > limit ? button(`${rows.length - limit} more…`, showAll) : !rows.length && "No test matches.";
  return [
    html("thead", {}, html("tr", {}, head)),
    html("tbody", {}, rows.slice(0, limit).map(row)),
    foot && html("tfoot", {}, html("tr", {}, html("td", {}, foot))),
  ];
}

function moveInMatrix(event) {
  const stops = [...event.currentTarget.querySelectorAll("tbody button")];
  const across = event.target.closest("tr")?.querySelectorAll("button").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step) return;
  event.preventDefault();
  stops[stops.indexOf(event.target) + step]?.focus();
}

function caseInFull(shown, showAs, { send, setShowAs }) {
  if (!shown.test) return html("p", { class: "faint" }, "Choose a result to see the case.");
  const { test, backend, status } = shown;
  const type = (name, row, column, text) => send("type", { name, row, column, text });
  const tensors = (key, grids, edit) =>
    html(
      "div",
      { class: edit ? "tensors" : "tensors results", "data-key": `${key} ${test}` },
      grids.map((grid) => tensorGrid(grid, SHOW_AS[showAs], edit)),
    );
  return [
    html("h3", {}, `${test} on ${backend}: `, html("span", { class: status }, MARKS[status] ?? "invalid input")),
    html("p", { class: "faint" }, shown.layers.join(", ")),
    shown.reason && html("p", { class: status, "data-key": "reason" }, shown.reason),
    tensors("inputs", shown.inputs, type),
    html(
      "div",
      { class: "bar" },
      button("Run again", () => send("again")),
      dropdown("Show as", Object.keys(SHOW_AS), showAs, setShowAs),
      shown.edited && button("Original inputs", () => send("open", { test, backend })),
      shown.edited && html("span", {}, "The inputs are edited, so the expected values are CpuRef's."),
    ),
    shown.outputs.map((grids, place) => tensors(place, grids)),
  ];
}

function tally({ rows, total }, isRunning) {
  const counts = Object.keys(MARKS).map((status) => `${rows.filter((row) => row[2] === status).length} ${status}`);
  const early = isRunning || rows.length === total ? "" : `; stopped at ${rows.length} of ${total}`;
  return total ? counts.join(", ") + early : "";
}

export default widget("tests", ({ model, alert, progress, watch, mirror, send, remember }) => {
  const filter = (change) => send("filter", change);
  const run = () => send("run");
  const name = html("input", {
    type: "search",
    placeholder: "Name or layer, such as Less*Uint8*",
    "aria-label": "Name",
    class: "wide",
    oninput: () => filter({ pattern: name.value }),
    onkeydown: ({ key }) => key === "Enter" && run(),
  });
  const [filters, status] = [html("span", { style: "display: contents" }), html("div", { class: "bar" })];
  const matrix = html("table", { class: "matrix", onkeydown: moveInMatrix });
  const detail = html("div", { class: "case" });
  let [limit, showAs] = [ROWS_AT_FIRST, model.get("_view").showAs ?? Object.keys(SHOW_AS)[0]];

  const showResults = () => {
    const [listing, results] = [model.get("_listing"), model.get("_progress")];
    const isRunning = Boolean(model.get("_work").text);
    const open = (test, backend) => send("open", { test, backend });
    const showAll = () => ((limit = Infinity), showResults());
    update(matrix, resultsMatrix(listing, results, limit, { open, showAll }));
    update(
      status,
      button(`Run ${listing.cases.length}`, run, { class: "main", disabled: isRunning || !listing.cases.length }),
      html("span", { role: "status" }, tally(results, isRunning)),
    );
  };
  const showDetail = () => {
    const setShowAs = (choice) => {
      showAs = choice;
      remember({ showAs });
      showDetail();
    };
    update(detail, caseInFull(model.get("_detail"), showAs, { send, setShowAs }));
    requestAnimationFrame(() => {
      for (const cell of detail.querySelectorAll(".first")) scrollWithin(cell.closest(".scrolling"), cell);
    });
  };

  // Do not overwrite the field while the user types, as Python's pattern is a letter or two behind.
  mirror("pattern", (pattern) => document.activeElement !== name && (name.value = pattern));
  mirror("_listing", (listing) => update(filters, filterBar(listing, filter)));
  watch(["_listing", "_progress", "_work"], showResults);
  mirror("_detail", showDetail);
  const list = html("div", { class: "scrolling" }, matrix);
  return [html("div", { class: "bar" }, name, filters), status, progress, alert, list, detail];
});
