// LayerTests: the filters, the matrix of results, and one case in full.

const ROWS_AT_FIRST = 150;
const MARKS = { passed: "✓ passed", failed: "✗ failed", unsupported: "– unsupported" };

// As armnb.layertests.names: a pattern, or else a word of the name.
function matching(cases, text) {
  const wanted = text.trim().toLowerCase();
  const escaped = wanted
    .replace(/[^\w*?]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".");
  const choices = escaped.replace(/\\{([^{}]*)\\}/g, (_, inner) => `(${inner.replaceAll("\\,", "|")})`);
  const pattern = new RegExp(`^${choices}$`, "s");
  const found = cases.filter(([name]) => pattern.test(name.toLowerCase()));
  return found.length ? found : cases.filter(([name]) => name.toLowerCase().includes(wanted));
}

export default widget("tests", ({ model, alert, watch, send, choose }) => {
  const [cases, backends] = [model.get("_cases"), model.get("_backend_names")];
  const filter = (label, values) =>
    dropdown(label, [["", `any ${label.toLowerCase()}`], ...values], "", () => showRows());
  const distinct = (column) => [...new Set(cases.map((each) => each[column]))].sort();
  const name = html("input", {
    type: "search",
    placeholder: "Name, such as Less*Uint8*",
    "aria-label": "Name",
    class: "wide",
    oninput: () => showRows(),
    onchange: () => choose("pattern", name.value),
    onkeydown: ({ key }) => key === "Enter" && run.click(),
  });
  const [layer, type, status] = [
    filter("Layer", distinct(1)),
    filter("Type", distinct(2)),
    filter("Result", Object.keys(MARKS)),
  ];
  const boxes = backends.map(() => html("input", { type: "checkbox", checked: true, onchange: () => showRows() }));
  const chosenBackends = () => backends.filter((_, place) => boxes[place].checked);
  const chosenCases = () =>
    matching(cases, name.value).filter((each) =>
      [layer, type].every(({ value }, place) => !value || value === each[place + 1]),
    );

  const run = button(
    "Run",
    () => send("run", { names: chosenCases().map(([test]) => test), backends: chosenBackends() }),
    { class: "main" },
  );
  const stop = button("Stop", () => send("stop"));
  const progress = html("progress", { "aria-label": "Progress" });
  const counts = html("span", { role: "status" });
  const matrix = html("table", { class: "matrix" });
  const detail = html("div", { class: "case" });
  let [results, cells] = [new Map(), new Map()];

  const mark = (cell, key) => {
    const [state, reason] = results.get(key) ?? [];
    if (cell.className === (state ?? "unrun")) return;
    Object.assign(cell, { className: state ?? "unrun", textContent: MARKS[state] ?? "open", title: reason ?? "" });
  };

  function showRows(limit = ROWS_AT_FIRST) {
    const [shown, columns] = [chosenCases(), chosenBackends()];
    const hasStatus = ([test]) =>
      !status.value || columns.some((backend) => results.get(`${test}\n${backend}`)?.[0] === status.value);
    const hasFailed = ([test]) => columns.some((backend) => results.get(`${test}\n${backend}`)?.[0] === "failed");
    const rows = shown.filter(hasStatus).sort((a, b) => hasFailed(b) - hasFailed(a));
    const more = button(`${rows.length - limit} more…`, () => showRows(rows.length));
    cells = new Map();
    const cell = (test, backend) => {
      const key = `${test}\n${backend}`;
      cells.set(
        key,
        button("", () => send("open", { test, backend }), { tabindex: cells.size ? -1 : 0, "data-test": test }),
      );
      mark(cells.get(key), key);
      return html("td", {}, cells.get(key));
    };
    refill(
      matrix,
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          ["Test", "Layer", "Type", ...columns].map((text) => html("th", {}, text)),
        ),
      ),
      html(
        "tbody",
        {},
        rows.slice(0, limit).map((each) =>
          html(
            "tr",
            {},
            each.map((text) => html("td", {}, text)),
            columns.map((backend) => cell(each[0], backend)),
          ),
        ),
      ),
      rows.length > limit && html("tfoot", {}, html("tr", {}, html("td", {}, more))),
    );
    run.textContent = `Run ${shown.length}`;
    run.disabled = !shown.length || model.get("_progress").running;
  }

  matrix.addEventListener("keydown", (event) => {
    const [stops, across] = [[...cells.values()], chosenBackends().length];
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (step) (event.preventDefault(), stops[stops.indexOf(event.target) + step]?.focus());
  });

  let asHeatMap;
  const showDetail = (shown) => {
    if (!shown.test) return refill(detail, html("p", { class: "faint" }, "Choose a result to see the case."));
    const edits = new Map();
    const edit = (change) => edits.set(String(change.slice(0, 3)), change);
    const again = () => send("rerun", { edits: [...edits.values()] });
    const modes = { "tables or heat maps": undefined, tables: false, "heat maps": true };
    const mode = Object.keys(modes).find((key) => modes[key] === asHeatMap);
    refill(
      detail,
      html("h3", {}, `${shown.test} on ${shown.backend}: `, html("span", { class: shown.status }, MARKS[shown.status])),
      html("p", { class: "faint" }, shown.layers.join(", ")),
      shown.reason && html("p", { class: shown.status }, shown.reason),
      shown.edited && html("p", {}, "The inputs are edited, so the expected values are CpuRef's."),
      html(
        "div",
        { class: "tensors", onkeydown: ({ key }) => key === "Enter" && again() },
        shown.inputs.map((grid) => tensorGrid(grid, asHeatMap, edit)),
      ),
      html(
        "div",
        { class: "bar" },
        button("Run again", again),
        shown.edited && button("Original inputs", () => send("open", { test: shown.test, backend: shown.backend })),
        dropdown("Show as", Object.keys(modes), mode, (key) => ((asHeatMap = modes[key]), showDetail(shown))),
      ),
      shown.outputs.map((grids) =>
        html(
          "div",
          { class: "tensors" },
          grids.map((grid) => tensorGrid(grid, asHeatMap)),
        ),
      ),
    );
  };

  watch("pattern", (pattern) => {
    if (name.value !== pattern || !matrix.firstChild) ((name.value = pattern), showRows());
  });
  watch("_progress", ({ rows, total, running }) => {
    results = new Map(rows.map(([test, backend, ...outcome]) => [`${test}\n${backend}`, outcome]));
    if (status.value || !running) showRows();
    else cells.forEach(mark);
    [run.disabled, stop.disabled] = [running || !chosenCases().length, !running];
    Object.assign(progress, { max: total || 1, value: rows.length, hidden: !total });
    const tally = Object.keys(MARKS).map((state) => `${rows.filter((row) => row[2] === state).length} ${state}`);
    counts.textContent = total
      ? tally.join(", ") + (running || rows.length === total ? "" : `; stopped at ${rows.length} of ${total}`)
      : "";
  });
  watch("_detail", showDetail);
  return [
    html(
      "div",
      { class: "bar" },
      name,
      layer,
      type,
      status,
      boxes.map((box, place) => html("label", {}, box, backends[place])),
    ),
    html("div", { class: "bar" }, run, stop, progress, counts),
    alert,
    html("div", { class: "scrolling" }, matrix),
    detail,
  ];
});
