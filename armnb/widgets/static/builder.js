// The GraphBuilder: its toolbars around the palette, the graph and the form.

const PIECE = 2 ** 21;

const HELP = [
  "Click a layer in the palette to add it behind the chosen layer, or into the chosen connection.",
  "Drag from the dot under a layer to another layer to connect them.",
  "Drag or scroll to pan, and scroll with Ctrl to zoom. Click a ▸ group to unfold it.",
  "In the graph: arrows choose, Enter edits, Delete removes, + − 0 zoom, Shift+arrows pan, Ctrl+Z undoes.",
];

function legendOf(legend) {
  if (legend?.scale) return [legend.scale[0], html("i", { class: "heat" }), legend.scale[1]];
  return (legend?.keys ?? []).map(([label, colour]) => [html("i", { style: `background: ${colour}` }), label]);
}

export default widget("builder", ({ model, root, alert, listen, watch, observe, send, choose }) => {
  const edit = (name, fields) => send("edit", { edit: name, ...fields });
  const fold = (group, unfold = false) => send("fold", { group, unfold });
  const panel = html("div", { class: "form" });

  const graph = new GraphCanvas({
    choose: (layer) => choose("selected", layer),
    unfold: (group) => fold(group, true),
    connect: (source, layer, place) => edit("connect", { source, layer, place }),
    enter: () => panel.querySelector("input")?.focus(),
    remove: () => {
      if (graph.edge) edit("connect", { source: null, layer: graph.edge[0], place: graph.edge[1] });
      else if (graph.chosen) edit("remove", { layer: graph.chosen });
    },
  });

  let uploadingTo = {};
  const upload = async () => {
    const [file] = picker.files;
    for (let offset = 0; file && (offset < file.size || !offset); offset += PIECE) {
      const piece = await file.slice(offset, offset + PIECE).arrayBuffer();
      const fields = { name: file.name, offset, is_last: offset + PIECE >= file.size, ...uploadingTo };
      send("upload", fields, piece.byteLength ? [piece] : []);
    }
    picker.value = "";
  };
  const picker = html("input", { type: "file", hidden: true, onchange: upload });
  const pick = (operand) => ((uploadingTo = operand), picker.click());

  let matches = [];
  const count = html("span", { class: "faint" });
  const find = () => {
    const text = search.value.toLowerCase();
    const layers = graph.scene.boxes.flatMap((box) => box.layers);
    matches = layers.filter((words) => text && words.join(" ").toLowerCase().includes(text)).map(([name]) => name);
    graph.found = new Set(matches);
    count.textContent = text && `${matches.length} found`;
    graph.mark();
  };
  const next = ({ key, shiftKey }) => {
    if (key !== "Enter" || !matches.length) return;
    choose("selected", matches.at((matches.indexOf(graph.chosen) + (shiftKey ? -1 : 1)) % matches.length));
  };
  const search = html("input", {
    type: "search",
    placeholder: "Find…",
    "aria-label": "Find a layer",
    oninput: find,
    onkeydown: next,
  });

  const undo = button("Undo", () => edit("undo"));
  const redo = button("Redo", () => edit("redo"));
  const folds = [button("Fold all", () => fold(null)), button("Unfold all", () => fold(null, true))];
  const view = dropdown("View", ["as built", "optimized"], undefined, (name) =>
    send("view", { optimized: name === "optimized" }),
  );
  const colour = dropdown("Colour by", [], undefined, (name) => send("colour", { colour: name }));
  const problems = button("", () => choose("selected", model.get("_status").problems[0]), { class: "problem" });
  const legend = html("div", { class: "legend" });
  const path = html("input", { class: "wide", "aria-label": "File", spellcheck: "false" });
  const notice = html("span", { class: "faint", role: "status" });
  const code = html("textarea", { readonly: true, hidden: true, rows: 12, "aria-label": "Python", wrap: "off" });

  // The form is made anew after each edit, so the focus, and what is being typed, have to be carried over.
  const showForm = (form) => {
    const active = panel.contains(document.activeElement) ? document.activeElement : null;
    const unsent = form.name === panel.layer && active?.matches("input") && active.value !== active.defaultValue;
    if (unsent) active.defaultValue = active.value;
    const help = HELP.map((line) => html("p", { class: "about" }, line));
    const parts = form.name ? layerForm(form, { edit, fold, pickArray: pick }) : help;
    active?.blur();
    refill(panel, html("fieldset", { disabled: model.get("_status").optimized }, parts));
    panel.layer = form.name;
    const control = active && panel.querySelector(`[aria-label="${CSS.escape(active.getAttribute("aria-label"))}"]`);
    if (unsent && control) control.value = active.value;
    if (active) (control ?? graph.element).focus({ preventScroll: true });
  };

  const showStatus = (status) => {
    [undo.disabled, redo.disabled] = [!status.undo, !status.redo];
    for (const each of folds) each.hidden = !status.groups;
    view.value = status.optimized ? "optimized" : "as built";
    setOptions(colour, status.colours, status.colour);
    problems.hidden = !status.problems.length;
    problems.textContent = `⚠ ${status.problems.length} to mend`;
    path.placeholder = `${status.name}.armnb, or a .tflite or .onnx file to open`;
    [notice.textContent, code.hidden] = ["", true];
  };

  watch("_status", showStatus);
  listen("change:error", () => showStatus(model.get("_status")));
  watch("_scene", (scene) => {
    graph.show(scene);
    refill(legend, legendOf(scene.legend));
    find();
  });
  watch("selected", (layer) => graph.setChosen(layer));
  watch("_form", showForm);
  watch("height", (height) => root.style.setProperty("--height", `${height}px`));
  observe(new ResizeObserver(() => graph.resized()), graph.element);
  listen("msg:custom", async (message) => {
    if (message.exists) {
      const replace = () => (refill(notice), send("save", { path: message.exists, replace: true }));
      return refill(notice, `${message.exists} exists. `, button("Replace", replace));
    }
    if (!message.code) return (notice.textContent = message.notice);
    Object.assign(code, { value: message.code, hidden: false }).select();
    const isCopied = await navigator.clipboard?.writeText(message.code).then(
      () => true,
      () => false,
    );
    notice.textContent = isCopied ? "Copied" : "Press Ctrl+C to copy";
  });
  root.addEventListener("keydown", (event) => {
    const key = (event.ctrlKey || event.metaKey) && !event.target.matches("input, textarea") && event.key.toLowerCase();
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    edit(key === "y" || event.shiftKey ? "redo" : "undo");
  });

  const add = (kind, variant) => edit("add", { kind, variant, after: graph.chosen, into: graph.edge });
  const zoom = [
    button("−", () => graph.zoom(0.8), { "aria-label": "Zoom out" }),
    button("+", () => graph.zoom(1.25), { "aria-label": "Zoom in" }),
    button("Fit", () => graph.fit()),
  ];
  return [
    html("div", { class: "bar" }, undo, redo, search, count, zoom, folds, view, labelled("Colour", colour), problems),
    alert,
    html(
      "div",
      { class: "columns" },
      layerPalette(model.get("_palette"), add),
      html("div", { class: "stage" }, graph.element, legend),
      panel,
    ),
    html(
      "div",
      { class: "bar" },
      path,
      button("Open", () => send("open", { path: path.value })),
      button("Save", () => send("save", { path: path.value })),
      button("Upload…", () => pick({})),
      button("Copy as Python", () => send("code")),
      notice,
      picker,
    ),
    code,
  ];
});
