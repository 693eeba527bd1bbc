// The bar chart from which the user picks an inference.

const PICKER_HEIGHT = 30;

// Draws a bar for each run, as high as its latency. If several runs share a pixel, the slowest is drawn.
function inferencePicker(side, prefix, pick) {
  const { duration: latencies, longest } = side.runs;
  const count = latencies.length;
  const canvas = html("canvas", { class: "latencies", "aria-hidden": "true" });
  const pitch = () => Math.min(canvas.clientWidth / count, 24);
  const under = (event) => clamp(Math.floor(event.offsetX / pitch()), 0, count - 1);
  canvas.onclick = (event) => pick(under(event));
  canvas.onpointermove = (event) =>
    (canvas.title = `inference ${under(event)}: ${duration(latencies[under(event)])} ${noteOf(under(event))}`);
  const onchange = ({ target }) => pick(Math.round(target.valueAsNumber) || 0);
  const number = html("input", {
    type: "number",
    min: 0,
    max: count - 1,
    "aria-label": `${prefix}Inference`,
    onchange,
    onkeydown: (event) => event.key === "Enter" && onchange(event),
  });
  const [latency, note] = [html("span"), html("span", { class: "faint note" })];
  const noteOf = (run) => side.run_notes.findLast(([first]) => first <= run)[1];
  const draw = (theme) => {
    if (document.activeElement !== number) number.value = side.picked;
    latency.textContent = duration(latencies[side.picked]);
    note.textContent = noteOf(side.picked);
    const [ratio, step] = [window.devicePixelRatio, pitch()];
    const pen = Object.assign(canvas, { width: canvas.clientWidth * ratio, height: PICKER_HEIGHT * ratio }).getContext(
      "2d",
    );
    const bar = (run, least) =>
      pen.fillRect(
        run * step,
        PICKER_HEIGHT,
        Math.max(step - 1, least),
        -Math.max(1, (PICKER_HEIGHT * latencies[run]) / longest),
      );
    pen.scale(ratio, ratio);
    pen.fillStyle = "#9e9e9e";
    for (let run = 0, slowest = 0; run < count; run++) {
      if (latencies[run] > latencies[slowest]) slowest = run;
      if (run + 1 === count || Math.floor((run + 1) * step) > Math.floor(run * step))
        (bar(slowest, 1), (slowest = run + 1));
    }
    pen.fillStyle = theme.brand;
    bar(side.picked, 3);
  };
  const element = html(
    "div",
    { class: "picker" },
    html("div", { class: "bar" }, labelled(`${prefix}Inference`, number), latency),
    canvas,
    note,
  );
  return { element, draw };
}
