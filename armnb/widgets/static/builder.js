// The GraphBuilder: toolbars around the palette, the graph and the form.

const LEAST_HEIGHT = 160;
const HELP = [
  "Click a layer in the palette to add it after the chosen layer, or into the chosen connection.",
  "Drag from the dot under a layer to another layer to connect them.",
  "Drag or scroll to pan, and scroll with Ctrl to zoom. Click a ▸ group to unfold it, and its bracket to fold it.",
  "Keys in the graph: arrows choose, Enter opens, U folds, Delete removes, A adds, / finds, F fills the window, " +
    "+ − 0 zoom, Shift+arrows pan, Ctrl+Z undoes.",
];

function legendOf(legend) {
  if (!legend?.scale)
    return (legend?.keys ?? []).map(([label, colour]) => [html("i", { style: `background: ${colour}` }), label]);
  const [[lowText, low], [highText, high]] = legend.scale;
  const stops = `${heatColour(low)}, ${heatColour(0)} ${(100 * -low) / (high - low || 1)}%, ${heatColour(high)}`;
  return [lowText, html("i", { class: "heat", style: `background: linear-gradient(90deg, ${stops})` }), highText];
}

// Returns the grip under the canvas, which the user drags to change the canvas's height.
function heightGrip({ model, root, choose }) {
  const onpointerdown = (down) => {
    const heightAt = (event) => Math.max(LEAST_HEIGHT, Math.round(model.get("height") + event.clientY - down.clientY));
    const preview = (event) => root.style.setProperty("--height", `${heightAt(event)}px`);
    follow(grip, down, preview, (up) => choose("height", heightAt(up)));
    down.preventDefault();
  };
  const grip = html("div", { class: "grip", title: "Drag to change the height", onpointerdown });
  return grip;
}

export default widget("builder", (tools) => {
  const { model, root, alert, progress, listen, watch, mirror, observe, send, remember } = tools;
  const edit = (name, fields) => send("edit", { edit: name, ...fields });
  const fold = (group, unfold = false) => send("fold", { group, unfold });
  const choose = (layer) => tools.choose("selected", layer);
  const enter = (layer, field) => send("enter", { layer, field });
  const focusGraph = () => graph.element.focus({ preventScroll: true });
  const isFilling = () => root.hasAttribute("popover");
  const fillWindow = () => {
    root.popover = isFilling() ? null : "manual";
    if (isFilling()) root.showPopover();
    showBar(model.get("_status"));
    focusGraph();
  };

  const files = fileBar(tools);
  const panel = formPanel({ edit, fold, choose, enter, focusGraph, pickArray: files.pick });
  const graph = new GraphCanvas(
    {
      choose,
      fold,
      fillWindow,
      connect: (source, layer, place) => edit("connect", { source, layer, place }),
      edit: () => panel.element.querySelector(".bar[data-key=inner] button, input")?.focus(),
      remove: () => {
        if (graph.edge) edit("connect", { source: null, layer: graph.edge[0], place: graph.edge[1] });
        else if (graph.chosen) edit("remove", { layer: graph.chosen });
      },
      find: () => search.input.select(),
      add: () => palette.search.select(),
      leave: () => isFilling() && fillWindow(),
      moved: (view) => remember({ graph: view }),
      covered: () => (getComputedStyle(panel.element).position === "absolute" ? panel.element.offsetWidth : 0),
    },
    model.get("_view").graph,
  );
  const search = finder(graph, { choose, revealGroup: (group) => send("reveal", { group }) });
  const add = (kind, variant) => edit("add", { kind, variant, after: graph.chosen, into: graph.edge });
  const palette = layerPalette(model.get("_palette"), add);
  const [legend, bar, trail] = [html("div", { class: "legend" }), html("span"), html("div", { class: "bar" })];
  const help = html(
    "div",
    { class: "help" },
    HELP.map((line) => html("p", { class: "about" }, line)),
  );
  let wantsHelp = false;
  const showHelp = () => (help.hidden = !wantsHelp && graph.scene.boxes.length > 0);
  const toggleHelp = () => ((wantsHelp = !wantsHelp), showHelp());

  const showBar = (status) => {
    bar.style.display = "contents";
    update(
      bar,
      button("Undo", () => edit("undo"), { disabled: !status.undo }),
      button("Redo", () => edit("redo"), { disabled: !status.redo }),
      button("−", () => graph.camera.zoom(0.8), { "aria-label": "Zoom out" }),
      button("+", () => graph.camera.zoom(1.25), { "aria-label": "Zoom in" }),
      button("Fit", () => graph.camera.fit()),
      button("Fold all", () => fold(null), { hidden: !status.groups }),
      button("Unfold all", () => fold(null, true), { hidden: !status.groups }),
      dropdown("View", status.views, status.view, (view) => send("view", { view })),
      labelled(
        "Colour",
        dropdown("Colour by", status.colours, status.colour, (colour) => send("colour", { colour })),
      ),
      button(isFilling() ? "Back to the notebook" : "Fill window", fillWindow),
      button("?", toggleHelp, { "aria-label": "Help" }),
      button(`⚠ ${status.problems.length} to fix`, () => choose(status.problems[0]), {
        class: "problem",
        hidden: !status.problems.length,
      }),
    );
    const steps = [status.name, ...status.path];
    const step = (text, depth) => button(shorten(text, 50), () => send("leave", { depth }), { class: "link" });
    refill(
      trail,
      steps.slice(0, -1).map((text, depth) => [step(text, depth), "›"]),
      html("b", {}, shorten(steps.at(-1), 50)),
    );
    trail.hidden = !status.path.length;
  };

  watch("_scene", (scene) => {
    graph.show(scene);
    refill(legend, legendOf(scene.legend));
    search.refresh();
    showHelp();
  });
  watch("selected", (layer) => graph.setChosen(layer));
  mirror("_status", showBar);
  mirror(["_form", "_status"], (form, status) => {
    const wasHidden = panel.element.hidden;
    panel.show(form, status.editable);
    if (wasHidden && form.name) graph.camera.reveal(graph.current);
    if (!wasHidden && !form.name) graph.settle();
  });
  watch(["_status", "_scene"], ({ name }) => files.reset(name));
  listen("change:error", () => model.get("error") && files.reset(model.get("_status").name));
  watch("height", (height) => root.style.setProperty("--height", `${height}px`));
  observe(new ResizeObserver(() => graph.settle()), graph.element);
  root.addEventListener("keydown", (event) => {
    const isInField = event.target.matches("input, textarea, select");
    if (event.key === "Escape" && isInField) return focusGraph();
    const key = (event.ctrlKey || event.metaKey) && !isInField && event.key.toLowerCase();
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    edit(key === "y" || event.shiftKey ? "redo" : "undo");
  });

  const stage = html("div", { class: "stage" }, graph.element, graph.minimap.element, legend, help);
  return [
    html("div", { class: "bar" }, search.input, search.count, bar),
    progress,
    alert,
    trail,
    html("div", { class: "columns" }, palette.element, stage, panel.element),
    heightGrip(tools),
    files.elements,
  ];
});
