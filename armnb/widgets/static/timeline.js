// The Timeline: the inference pickers, and what the pointer and the keys do to the chart.

const HINT =
  "Scroll to zoom, drag to pan, click a workload, or Shift+drag over a stretch of time. " +
  "Keys: + − zoom, ← → pan, ↑ ↓ workload, [ ] inference, 0 all.";
const PICKER_HEIGHT = 30;

function themeOf(root) {
  const style = getComputedStyle(root);
  const colours = ["ink", "faint", "rule", "brand"].map((name) => [name, style.getPropertyValue(`--${name}`)]);
  return { ...Object.fromEntries(colours), font: style.fontFamily, highlight: "rgba(33, 150, 243, 0.22)" };
}

// A bar for each run, as high as its latency. Of several that share a pixel, the slowest shows.
function inferencePicker(side, prefix, pick) {
  const { duration: latencies, longest } = side.runs;
  const count = latencies.length;
  const canvas = html("canvas", { class: "latencies", "aria-hidden": "true" });
  const pitch = () => Math.min(canvas.clientWidth / count, 24);
  const under = (event) => clamp(Math.floor(event.offsetX / pitch()), 0, count - 1);
  canvas.onclick = (event) => pick(under(event));
  canvas.onpointermove = (event) => (canvas.title = `inference ${under(event)}: ${duration(latencies[under(event)])}`);
  const onchange = ({ target }) => pick(Math.round(target.valueAsNumber) || 0);
  const number = html("input", {
    type: "number",
    min: 0,
    max: count - 1,
    "aria-label": `${prefix}Inference`,
    onchange,
  });
  const latency = html("span");
  const draw = (theme) => {
    if (document.activeElement !== number) number.value = side.picked;
    latency.textContent = duration(latencies[side.picked]);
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
  );
  return { element, draw };
}

export default widget("timeline", ({ model, root, alert, watch, observe, choose }) => {
  let [chart, pickers, frame] = [null, [], 0];
  const content = html("div");
  const tip = html("div", { class: "tip", hidden: true });
  const panel = html("div", { class: "details", "aria-live": "polite" });
  const canvas = html("canvas", {
    class: "lanes",
    tabindex: 0,
    role: "application",
    "aria-label": `The timeline. ${HINT}`,
  });

  const redraw = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      if (!chart || !canvas.clientWidth) return;
      const theme = themeOf(root);
      chart.measure(canvas.clientWidth, model.get("height"));
      chart.draw(theme);
      pickers.forEach((picker) => picker.draw(theme));
      Object.assign(canvas.dataset, { from: chart.from, to: chart.to });
    });
  };
  const act =
    (change) =>
    (...values) => (change(...values), redraw());
  const showAll = act(() => ([chart.from, chart.to] = chart.whole));
  const pick = act((sides, number) => {
    for (const side of sides) side.picked = clamp(number(side), 0, side.runs.start.length - 1);
    chart.showPicked();
    showChosen(chart.chosen, false);
  });

  const showChosen = (chosen, reveal = true) => {
    if (!chart) return;
    chart.chosen = chosen;
    chart.stretch = chosen.spans?.[0].map((time) => time - chart.origin(chart.sides[0]));
    const stretch =
      chart.stretch && `${duration(chart.stretch[1] - chart.stretch[0])} chosen; .selection has its executions.`;
    refill(
      panel,
      chosen.lane === undefined ? html("p", { class: "faint" }, stretch || HINT) : details(chart.sides, chosen.lane),
    );
    if (reveal && chosen.lane !== undefined && !chart.byThread && chart.height) {
      const top = chosen.lane * chart.laneHeight;
      chart.scroll = clamp(chart.scroll, top + 3 * chart.laneHeight + AXIS - chart.height, top - 2 * chart.laneHeight);
    }
    redraw();
  };

  const at = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };

  canvas.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const [[x, y], { from, to, scroll }] = [at(down), chart];
    const move = act((event) => {
      const [nowX, nowY] = at(event);
      if (down.shiftKey) return (chart.stretch = [chart.time(Math.min(x, nowX)), chart.time(Math.max(x, nowX))]);
      chart.setView(from - ((nowX - x) * (to - from)) / (chart.width - GUTTER), to - from);
      chart.scroll = scroll - (nowY - y);
    });
    follow(canvas, down, move, (up, hasMoved) => {
      const lane = chart.spanAt(x, y)?.workload.lane ?? (chart.byThread ? null : chart.laneAt(y));
      if (!hasMoved) choose("_chosen", lane === null ? {} : { lane });
      else if (down.shiftKey)
        choose("_chosen", { spans: chart.sides.map((side) => chart.stretch.map((time) => time + chart.origin(side))) });
    });
  });

  canvas.addEventListener("pointermove", (event) => {
    const [x, y] = at(event);
    const span = !event.buttons && chart.height && chart.spanAt(x, y);
    tip.hidden = !span;
    if (!span) return;
    const side = chart.sides.length > 1 ? `${"ab"[span.place]}, ` : "";
    refill(
      tip,
      html("b", {}, shorten(span.workload.workload, 60)),
      `${duration(span.length)} in ${side}inference ${span.inference}`,
    );
    tip.style.left = `${clamp(x + 12, 0, chart.width - tip.offsetWidth)}px`;
    tip.style.top = `${y + 16}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));

  const wheel = act((event) => {
    const [[x], lines, span, before] = [at(event), event.deltaMode ? 20 : 1, chart.to - chart.from, chart.scroll];
    if (x < GUTTER) {
      chart.scroll += event.deltaY * lines;
      chart.measure(chart.width, model.get("height"));
      if (chart.scroll === before) return; // the notebook scrolls on
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      chart.setView(chart.from + (event.deltaX * lines * span) / chart.width, span);
    } else {
      chart.zoom(Math.exp((-event.deltaY * lines) / 400), chart.time(x));
    }
    event.preventDefault();
  });
  canvas.addEventListener("wheel", wheel, { passive: false });

  canvas.addEventListener("keydown", (event) => {
    const span = chart.to - chart.from;
    const lane = (step) =>
      choose("_chosen", { lane: clamp((chart.chosen.lane ?? -1) + step, 0, chart.data.lanes.length - 1) });
    const keys = {
      "+": () => chart.zoom(1.5),
      "=": () => chart.zoom(1.5),
      "-": () => chart.zoom(1 / 1.5),
      0: showAll,
      ArrowLeft: () => chart.setView(chart.from - span / 5, span),
      ArrowRight: () => chart.setView(chart.from + span / 5, span),
      ArrowUp: () => lane(-1),
      ArrowDown: () => lane(1),
      "[": () => pick(chart.sides, (side) => side.picked - 1),
      "]": () => pick(chart.sides, (side) => side.picked + 1),
      Escape: () => choose("_chosen", {}),
    };
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    act(keys[event.key])();
  });

  watch("_chart", (data) => {
    const wasByThread = chart?.byThread;
    chart = data.sides ? new Chart(data, canvas) : null;
    if (!chart) return refill(content, html("p", { class: "faint" }, "The timeline appears here after a run."));
    const prefix = (place) => (chart.sides.length > 1 ? `${"ab"[place]}: ` : "");
    const hasThreads = chart.sides.every((side) => side.threads);
    chart.byThread = Boolean(wasByThread && hasThreads);
    pickers = chart.sides.map((side, place) =>
      inferencePicker(side, prefix(place), (number) => pick([side], () => number)),
    );
    const lanes = dropdown(
      "Lanes",
      ["workload", "thread"],
      chart.byThread ? "thread" : "workload",
      act((by) => (chart.byThread = by === "thread")),
      {
        disabled: !hasThreads,
      },
    );
    refill(
      content,
      chart.sides.map((side, place) =>
        html(
          "h3",
          {},
          prefix(place) + side.headline,
          !side.has_starts && ". The file has no starts, so spans are laid end to end.",
        ),
      ),
      html(
        "div",
        { class: "bar" },
        labelled("Lanes", lanes),
        button(
          "One inference",
          act(() => chart.showPicked()),
        ),
        button("All", showAll),
        html(
          "div",
          { class: "legend" },
          data.keys.map(([type, colour]) => [html("i", { style: `background: ${colour}` }), type]),
        ),
        chart.sides.length > 1 && html("span", { class: "faint" }, "In a lane, a is above b."),
      ),
      pickers.map((picker) => picker.element),
      html("div", { class: "stage" }, canvas, tip),
      panel,
    );
    showChosen({});
  });
  watch("_chosen", showChosen);
  watch("height", redraw);
  observe(new ResizeObserver(redraw), content);
  observe(new MutationObserver(() => setTimeout(redraw, 300)), document.body, {
    attributeFilter: ["data-jp-theme-name"],
  });
  return [alert, content];
});
