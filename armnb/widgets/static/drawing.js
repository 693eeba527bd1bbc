// The report's graph: the GraphBuilder's canvas and search, without anything that edits.

export default widget("drawing", ({ model, root, watch, observe, choose }) => {
  const ignored = ["fold", "fillWindow", "connect", "edit", "remove", "add", "leave", "moved"];
  const actions = {
    ...Object.fromEntries(ignored.map((name) => [name, () => {}])),
    choose: (layer) => choose("selected", layer),
    find: () => search.input.select(),
    covered: () => 0,
  };
  const graph = new GraphCanvas(actions);
  const search = finder(graph, { choose: actions.choose, revealGroup: () => {} });
  graph.element.setAttribute("aria-label", "The graph. Arrows choose a box.");
  root.style.setProperty("--height", `${model.get("height")}px`);
  watch("_scene", (scene) => graph.show(scene));
  watch("selected", (layer) => graph.setChosen(layer));
  observe(new ResizeObserver(() => graph.settle()), graph.element);
  const bar = html(
    "div",
    { class: "bar" },
    search.input,
    search.count,
    button("−", () => graph.camera.zoom(0.8), { "aria-label": "Zoom out" }),
    button("+", () => graph.camera.zoom(1.25), { "aria-label": "Zoom in" }),
    button("Fit", () => graph.camera.fit()),
    html("span", { class: "faint" }, "Drag to pan. A click on a layer chooses it in the timeline too."),
  );
  const stage = html("div", { class: "stage" }, graph.element, graph.minimap.element);
  return [html("h2", {}, model.get("title")), bar, html("div", { class: "columns" }, stage)];
});
