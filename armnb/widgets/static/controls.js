// The Workbench's bar.

export default widget("controls", ({ model, alert, listen, watch, send }) => {
  const { models, backends, cores } = model.get("_options");
  const chooseModel = (name) => name && send("choose", { model: name });
  const number = (label, value, max) => html("input", { type: "number", min: 1, max, value, "aria-label": label });
  const [threads, runs] = [number("Threads", cores, 256), number("Runs", 20)];
  const backend = dropdown("Backends", backends, undefined, () => {});
  const optimize = html("input", { type: "checkbox", checked: true });
  const start = () => {
    run.textContent = "Running…";
    send("run", {
      backends: backend.value,
      threads: Number(threads.value),
      runs: Number(runs.value),
      optimize: optimize.checked,
    });
  };
  const run = button("Run", start, { class: "main" });
  const findings = html("ul");
  listen("msg:custom", () => (run.textContent = "Run"));
  watch("_findings", (found) =>
    refill(
      findings,
      found.map((text) => html("li", {}, text)),
    ),
  );
  return [
    html(
      "div",
      { class: "bar" },
      labelled("Model", dropdown("Model", [["", "the graph below"], ...models], "", chooseModel)),
      labelled("Backends", backend),
      labelled("Threads", threads),
      labelled("Runs", runs),
      html("label", {}, optimize, "optimize"),
      run,
    ),
    alert,
    findings,
  ];
});
