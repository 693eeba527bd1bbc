// A small roofline with a dot for each workload. Every roof is labelled with its name and its rate.

const PLOT = { left: 16, right: 340, top: 14, bottom: 184, height: 200 };

const rounded = (value) => String(Number(value.toPrecision(3)));

function logAxis(values, from, to) {
  const [low, high] = [Math.log(Math.min(...values) / 2), Math.log(Math.max(...values) * 1.5)];
  return (value) => from + ((Math.log(value) - low) / (high - low)) * (to - from);
}

function roofline(side, lane, chooseLane) {
  const [flat, sloping] = [Object.entries(side.roofs.flat), Object.entries(side.roofs.sloping)];
  const points = side.workloads.filter((each) => each.gops && each.bytes);
  if (!flat.length || !points.length) return null;
  const rates = sloping.map(([, rate]) => rate);
  const [top, fastest, slowest] = [Math.max(...flat.map(([, rate]) => rate)), Math.max(...rates), Math.min(...rates)];
  const intensity = (each) => each.operations / each.bytes;
  const across = [...points.map(intensity), top / fastest / 4, (8 * top) / slowest];
  const left = Math.min(...across) / 2;
  const x = logAxis(across, PLOT.left, PLOT.right);
  const y = logAxis([...points.map((each) => each.gops), top, left * slowest], PLOT.bottom, PLOT.top);

  // Sloping roofs lie close together, so each has its own dash pattern. Their key is in the corner that has no dots.
  const dashes = (place) => ["1 2", "5 2 1 2", "5 3", "none"].slice(-sloping.length)[place];
  const line = (x1, y1, x2, y2, dash) => svg("line", { class: "roof", x1, y1, x2, y2, "stroke-dasharray": dash });
  const slope = ([name, rate], place) => {
    const keyY = PLOT.bottom - 6 - 11 * (sloping.length - 1 - place);
    return [
      line(x(left), y(left * rate), x(top / rate), y(top), dashes(place)),
      line(PLOT.right - 24, keyY - 3, PLOT.right, keyY - 3, dashes(place)),
      svg("text", { x: PLOT.right - 28, y: keyY, "text-anchor": "end" }, `from ${name}, ${rounded(rate)} GB/s`),
    ];
  };
  const ceiling = ([, rate]) => line(x(rate / fastest), y(rate), PLOT.right, y(rate));
  const ceilings = [...flat].sort((a, b) => b[1] - a[1]).map(([name, rate]) => `${name} ${rounded(rate)}`);
  const ownLimit = (each) => {
    const [atX, limit] = [x(intensity(each)), y(each.gops / each.of_limit)];
    return svg("path", { class: "limit", d: `M${atX} ${y(each.gops)}V${limit}m-7 0h14` });
  };
  const dot = (each) =>
    svg(
      "circle",
      {
        cx: x(intensity(each)),
        cy: y(each.gops),
        r: each.lane === lane ? 6 : 3.5,
        fill: each.colour,
        class: each.lane === lane ? "chosen" : "other",
        "data-workload": each.workload,
        onclick: () => chooseLane(each.lane),
      },
      svg("title", {}, `${each.workload}: ${rounded(each.gops)} Gop/s`),
    );
  return svg(
    "svg",
    { class: "roofline", viewBox: `0 0 ${PLOT.right} ${PLOT.height}`, role: "img", "aria-label": "The roofline" },
    svg("path", { class: "frame", d: `M${PLOT.left} 0V${PLOT.bottom}H${PLOT.right}` }),
    svg("text", { x: PLOT.right, y: PLOT.height - 3, "text-anchor": "end" }, "operations for each byte →"),
    svg("text", { transform: "translate(10 0) rotate(-90)", "text-anchor": "end" }, "Gop/s →"),
    sloping.map(slope),
    flat.map(ceiling),
    svg("text", { x: PLOT.right, y: y(top) - 4, "text-anchor": "end" }, `arithmetic: ${ceilings.join(", ")} Gop/s`),
    points.filter((each) => each.lane !== lane).map(dot),
    points.filter((each) => each.lane === lane && each.of_limit).map(ownLimit),
    points.filter((each) => each.lane === lane).map(dot),
  );
}
