// The Workbench's bar.

export default widget("controls", ({ alert, progress, mirror, send }) => {
  const element = html("div", { class: "bar" });
  const summary = html("p", { class: "summary" });
  const pointTo = ([layer, figure], place) => [
    place ? ", " : " ",
    button(shorten(layer, 40), () => send("select", { layer }), { class: "link" }),
    ` (${figure})`,
  ];
  const set = (name) => (value) => send("set", { name, value });
  const run = () => send("run");
  const number = (label, name, value) =>
    labelled(label, textField(label, String(value), set(name), { size: 4, inputmode: "numeric", onEnter: run }));

  mirror(["_bar", "_work"], (bar, work) => {
    // An edited model has its own entry, so that the unedited model can be chosen again.
    const models = [...(bar.edited ? [["", `${shorten(bar.model, 40)}, edited`]] : []), ...bar.models];
    const named = models.map((model) => (Array.isArray(model) ? model : [model, model.replace(/^\/.*\//, "…/")]));
    const earlier = [["", "nothing"], ...bar.earlier];
    const onchange = ({ target }) => set("optimize")(target.checked);
    update(
      element,
      labelled(
        "Model",
        dropdown("Model", named, bar.edited ? "" : bar.model, (model) => model && send("choose", { model })),
      ),
      bar.engines.length > 1 && labelled("Engine", dropdown("Engine", bar.engines, bar.engine, set("engine"))),
      bar.engine === "armnb" &&
        labelled("Backends", dropdown("Backends", [...bar.backend_choices.entries()], bar.backends, set("backends"))),
      number("Threads", "threads", bar.threads),
      number("Runs", "runs", bar.runs),
      html("label", {}, html("input", { type: "checkbox", checked: bar.optimize, onchange }), "optimize"),
      button("Run", run, { class: "main", disabled: Boolean(work.text) }),
      bar.earlier.length > 0 &&
        labelled(
          "Compare with",
          dropdown("Compare with", earlier, bar.compared, (label) => send("compare", { label })),
        ),
    );
    update(summary, bar.summary?.text, bar.summary?.layers.map(pointTo));
  });
  return [element, summary, progress, alert];
});
