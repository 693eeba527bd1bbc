// What the Timeline says of a chosen workload, and its place on the roofline.

const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const rounded = (value) => String(Number(value.toPrecision(3)));
const listed = (shapes) => shapes?.map((shape) => `[${shape.join(", ")}]`).join(" ");

function facts(workload) {
  const { gops, gb_per_s, of_limit, bound } = workload;
  const rates = [gops && `${rounded(gops)} Gop/s`, gb_per_s && `${rounded(gb_per_s)} GB/s`].filter(Boolean);
  const rows = {
    type: workload.settings || workload.type,
    kernel: [workload.kernel, workload.backend].filter(Boolean).join(" on "),
    "fell back": workload.reason,
    reads: listed(workload.input_shapes),
    writes: listed(workload.output_shapes),
    time: `${duration(workload.median_us)}, ${percent(workload.share)} of the whole (${duration(workload.min_us)} to ${duration(workload.max_us)})`,
    rate: rates.join(", "),
    limit:
      of_limit &&
      `${percent(of_limit)} of this CPU's; ${bound === "neither" ? "far from both roofs" : `${bound}-bound`}`,
  };
  const known = Object.entries(rows).filter(([, text]) => text);
  return html(
    "dl",
    {},
    known.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
  );
}

function roofline(side, chosen) {
  const [flat, sloping] = [Object.entries(side.roofs.flat), Object.entries(side.roofs.sloping)];
  const points = side.workloads.filter((each) => each.gops && each.bytes);
  if (!flat.length || !chosen.some((each) => points.includes(each))) return null;
  const [top, fastest, slowest] = [Math.max(...flat.map(([, rate]) => rate)), sloping[0][1], sloping.at(-1)[1]];
  const intensity = (each) => each.operations / each.bytes;
  const axis = (values, from, to) => {
    const [low, high] = [Math.log(Math.min(...values) / 2), Math.log(Math.max(...values) * 2)];
    return (value) => from + ((Math.log(value) - low) / (high - low)) * (to - from);
  };
  const across = [...points.map(intensity), top / fastest, (4 * top) / slowest];
  const left = Math.min(...across) / 2;
  const [x, y] = [axis(across, 16, 300), axis([...points.map((each) => each.gops), top, left * slowest], 150, 8)];
  const roof = (x1, y1, x2, y2) => svg("line", { class: "roof", x1, y1, x2, y2 });
  const dot = (each, r, style) =>
    svg("circle", { cx: x(intensity(each)), cy: y(each.gops), r, fill: each.colour, class: style });
  return svg(
    "svg",
    { class: "roofline", viewBox: "0 0 300 166", role: "img", "aria-label": "Its place on the roofline" },
    svg("path", { class: "frame", d: "M16 0V150H300" }),
    svg("text", { x: 300, y: 163, "text-anchor": "end" }, "operations for each byte →"),
    svg("text", { transform: "translate(10 0) rotate(-90)", "text-anchor": "end" }, "Gop/s →"),
    sloping.map(([, rate]) => roof(x(left), y(left * rate), x(top / rate), y(top))),
    svg("text", { x: x(left) + 6, y: Math.min(y(left * slowest) + 10, 146) }, `memory, ${rounded(slowest)} GB/s`),
    flat.map(([, rate]) => roof(x(rate / fastest), y(rate), 300, y(rate))),
    svg(
      "text",
      { x: 300, y: y(top) - 4, "text-anchor": "end" },
      flat.map(([name, rate]) => `${name} ${rounded(rate)}`).join(", "),
    ),
    points.map((each) => dot(each, 2.5, "other")),
    chosen.filter((each) => points.includes(each)).map((each) => dot(each, 6, "chosen")),
  );
}

function details(sides, lane) {
  return sides.map((side, place) => {
    const chosen = side.workloads.filter((each) => each.lane === lane);
    const prefix = sides.length > 1 ? `${"ab"[place]}: ` : "";
    const described = chosen.slice(0, 4).map((each) => [html("h3", {}, prefix + each.workload), facts(each)]);
    const text = html("div", {}, described, !chosen.length && html("h3", {}, `${prefix}nothing matches`));
    return html("section", {}, text, roofline(side, chosen));
  });
}
