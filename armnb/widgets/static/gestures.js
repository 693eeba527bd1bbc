// Handles the pointer and the keys on the Timeline's chart. `actions.chart()` returns the chart that is shown now.

function listenToPointer(canvas, tip, { chart: chartNow, redraw, chooseLane, chooseStretch }) {
  canvas.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const chart = chartNow();
    const [[x, y], { from, to, scroll }] = [positionIn(canvas, down), chart];
    const isStretching = down.shiftKey && !chart.showsMedians;
    const move = (event) => {
      const [nowX, nowY] = positionIn(canvas, event);
      if (isStretching) {
        const ends = [Math.min(x, nowX), Math.max(x, nowX)];
        chart.stretch = ends.map((end) => chart.time(clamp(end, GUTTER, chart.width)));
      } else {
        chart.setView(from - ((nowX - x) * (to - from)) / (chart.width - GUTTER), to - from);
        chart.scroll = scroll - (nowY - y);
      }
      redraw();
    };
    follow(canvas, down, move, (up, hasMoved) => {
      if (!hasMoved) chooseLane(chart.clickedLane(x, y));
      else if (isStretching) chooseStretch(chart.stretch);
    });
  });

  canvas.addEventListener("pointermove", (event) => {
    const [chart, [x, y]] = [chartNow(), positionIn(canvas, event)];
    const span = !event.buttons && chart.height && chart.spanAt(x, y);
    tip.hidden = !span;
    if (!span) return;
    const side = chart.sides.length > 1 ? `${"ab"[span.place]}, ` : "";
    const when = chart.showsMedians ? "the median" : `inference ${span.inference}`;
    refill(tip, html("b", {}, shorten(span.workload.workload, 60)), `${duration(span.length)} in ${side}${when}`);
    tip.style.left = `${clamp(x + 12, 0, chart.width - tip.offsetWidth)}px`;
    tip.style.top = `${y + 16}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));

  const wheel = (event) => {
    const [chart, [x]] = [chartNow(), positionIn(canvas, event)];
    const [lines, span, before] = [event.deltaMode ? 20 : 1, chart.to - chart.from, chart.scroll];
    if (x < GUTTER) {
      chart.scrollTo(before + event.deltaY * lines);
      if (chart.scroll === before) return; // let the notebook scroll instead
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      chart.setView(chart.from + (event.deltaX * lines * span) / chart.width, span);
    } else {
      chart.zoom(Math.exp((-event.deltaY * lines) / 400), chart.time(x));
    }
    event.preventDefault();
    redraw();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

function listenToKeys(canvas, { chart: chartNow, redraw, chooseLane, pick }) {
  canvas.addEventListener("keydown", (event) => {
    const chart = chartNow();
    const span = chart.to - chart.from;
    const step = (lanes) => chooseLane(clamp((chart.lane ?? -1) + lanes, 0, chart.data.lanes.length - 1));
    const keys = {
      "+": () => chart.zoom(1.5),
      "=": () => chart.zoom(1.5),
      "-": () => chart.zoom(1 / 1.5),
      0: () => chart.showAll(),
      ArrowLeft: () => chart.setView(chart.from - span / 5, span),
      ArrowRight: () => chart.setView(chart.from + span / 5, span),
      ArrowUp: () => step(-1),
      ArrowDown: () => step(1),
      "[": () => pick(chart.sides, (side) => side.picked - 1),
      "]": () => pick(chart.sides, (side) => side.picked + 1),
      Escape: () => chooseLane(null),
    };
    if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
    redraw();
  });
}
