// The Timeline: findings or changes, the chart, and the chosen workload. Each highlights the `selected` layer.

const HINT =
  "Scroll to zoom, drag to pan, click a workload, or Shift+drag over a stretch of time. " +
  "Keys: + − zoom, ← → pan, ↑ ↓ workload, [ ] inference, 0 all.";

function themeOf(root) {
  const style = getComputedStyle(root);
  const colours = ["ink", "faint", "rule", "brand"].map((name) => [name, style.getPropertyValue(`--${name}`)]);
  return { ...Object.fromEntries(colours), font: style.fontFamily, highlight: "rgba(33, 150, 243, 0.22)" };
}

function headlineOf(side, prefix) {
  const note = side.has_starts ? "" : ". The file has no start times, so spans are laid end to end.";
  return prefix + side.headline + note;
}

export default widget("timeline", ({ model, root, alert, watch, observe, choose, remember }) => {
  let [chart, pickers, laneByName, frame] = [null, [], new Map(), 0];
  const [content, bar] = [html("div"), html("div", { class: "bar" })];
  const tip = html("div", { class: "tip", hidden: true });
  const panel = html("div", { class: "details", "aria-live": "polite" });
  const label = `The timeline. ${HINT}`;
  const canvas = html("canvas", { class: "lanes", tabindex: 0, role: "application", "aria-label": label });

  const redraw = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      if (!chart || !canvas.clientWidth) return;
      const theme = themeOf(root);
      chart.measure(canvas.clientWidth, model.get("height"));
      chart.draw(theme);
      pickers.forEach((picker) => picker.draw(theme));
      Object.assign(canvas.dataset, { from: chart.from, to: chart.to });
      remember({ chart: chart.view });
    });
  };
  // Wraps a change to the chart's view in a handler that also redraws.
  const changing = (change) => (value) => {
    change(value);
    showBar();
    showChosen();
  };
  const pick = (sides, numberFor) => changing(() => chart.pick(sides, numberFor))();
  const chooseName = (name) => {
    choose("_stretch", []);
    choose("selected", name);
  };
  const chooseLane = (lane) => chooseName(chart.data.choices[lane] ?? "");
  const chooseStretch = (stretch) => {
    const times = chart.sides.map((side) => stretch.map((time) => time + chart.origin(side)));
    choose("selected", "");
    choose("_stretch", times);
  };
  const leadTo = (lane) => {
    chooseLane(lane);
    chart.showLane(lane);
    redraw();
  };
  const actions = { chart: () => chart, redraw, chooseLane, chooseStretch, pick };
  listenToPointer(canvas, tip, actions);
  listenToKeys(canvas, actions);

  function showChosen() {
    if (!chart) return;
    const [selected, [stretch]] = [model.get("selected"), model.get("_stretch")];
    const lane = laneByName.get(selected);
    chart.setLane(lane);
    chart.stretch = stretch && !chart.showsMedians && stretch.map((time) => time - chart.origin(chart.sides[0]));
    let hint = selected ? `No workload runs ${selected}.` : HINT;
    if (stretch) hint = `${duration(stretch[1] - stretch[0])} chosen; .selection has its executions.`;
    refill(panel, details(chart.sides, lane, hint, chooseLane));
    for (const each of content.querySelectorAll("[data-lane]"))
      each.classList.toggle("chosen", each.dataset.lane === String(lane));
    const row = content.querySelector("tr.chosen");
    if (row) scrollWithin(row.closest(".scrolling"), row);
    redraw();
  }

  function showBar() {
    const keys = chart.data.keys.map(([type, colour]) => [html("i", { style: `background: ${colour}` }), type]);
    const modes = [
      ["workloads", "workloads"],
      ...(chart.hasThreads ? [["threads", "threads"]] : []),
      ["medians", "medians, end to end"],
    ];
    const setMode = changing((mode) => chart.setMode(mode));
    update(
      bar,
      labelled("Show", dropdown("Show", modes, chart.mode, setMode)),
      button(
        "One inference",
        changing(() => chart.showPicked()),
      ),
      button(
        "All",
        changing(() => chart.showAll()),
        { hidden: chart.showsMedians },
      ),
      html("div", { class: "legend" }, keys),
      chart.sides.length > 1 &&
        chart.mode !== "threads" &&
        html("span", { class: "faint" }, "In a lane, a is above b."),
    );
    for (const picker of pickers) picker.element.hidden = chart.showsMedians;
  }

  watch("_chart", (data) => {
    const modeBefore = chart?.sides.length === data.sides?.length ? chart?.mode : undefined;
    chart = data.sides ? new Chart(data, canvas, modeBefore) : null;
    if (!chart) return refill(content, html("p", { class: "faint" }, "The timeline appears here after a run."));
    chart.restore(model.get("_view").chart);
    laneByName = new Map(data.lane_by_name);
    const { changes, sides } = data;
    const prefix = (place) => (changes ? `${"ab"[place]}: ` : "");
    pickers = chart.sides.map((side, place) =>
      inferencePicker(side, prefix(place), (number) => pick([side], () => number)),
    );
    const notes = changes && [...sides.map((side, place) => headlineOf(side, prefix(place))), ...changes.notes];
    refill(
      content,
      html("h3", {}, changes ? changes.headline : headlineOf(sides[0], "")),
      findingsList(notes ? notes.map((note) => [note]) : data.findings, laneByName, chooseName),
      changes && changesTable(changes.rows, leadTo),
      bar,
      pickers.map((picker) => picker.element),
      html("div", { class: "stage" }, canvas, tip),
      panel,
      !changes && slowestTable(sides[0], chooseLane),
    );
    showBar();
    showChosen();
  });
  watch(["selected", "_stretch"], showChosen);
  watch("height", redraw);
  observe(new ResizeObserver(redraw), content);
  observe(new MutationObserver(() => setTimeout(redraw, 300)), document.body, {
    attributeFilter: ["data-jp-theme-name"],
  });
  return [alert, content];
});
