// What the Timeline says of a chosen workload.

const MOST_DESCRIBED = 4;
const LIMITS = {
  compute: "of this CPU's limit for arithmetic, the flat roof",
  memory: "of this CPU's limit for reading data of this size, a sloping roof",
  neither: "of this CPU's limits, so neither roof holds it back",
};

const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const listed = (shapes) => shapes?.map((shape) => `[${shape.map((size) => size ?? "?").join(", ")}]`).join(" ");

function facts(workload) {
  const { gops, gb_per_s, of_limit, bound, median_us, min_us, max_us } = workload;
  const rates = [gops && `${rounded(gops)} Gop/s`, gb_per_s && `${rounded(gb_per_s)} GB/s`].filter(Boolean);
  const rows = {
    type: shorten(workload.settings || workload.type || "", 200),
    inside: workload.parent,
    backend: workload.backend,
    kernel: workload.kernel,
    [workload.fell_back ? "fell back" : "passed on"]: workload.reason,
    reads: listed(workload.input_shapes),
    writes: listed(workload.output_shapes),
    shapes: workload.shape_formula,
    [workload.is_parent ? "own time" : "time"]:
      `${duration(median_us)}, ${percent(workload.share)} of the whole (${duration(min_us)} to ${duration(max_us)})`,
    rate: rates.join(", "),
    limit: of_limit && `${percent(of_limit)} ${LIMITS[bound] ?? "of this CPU's limit"}`,
  };
  const known = Object.entries(rows).filter(([, text]) => text);
  return html(
    "dl",
    {},
    known.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
  );
}

// For each profile: the chosen lane's workloads, or else a hint, beside the roofline.
function details(sides, lane, hint, chooseLane) {
  return sides.map((side, place) => {
    const chosen = side.workloads.filter((each) => each.lane === lane);
    const prefix = sides.length > 1 ? `${"ab"[place]}: ` : "";
    const described = chosen
      .slice(0, MOST_DESCRIBED)
      .map((each) => [html("h3", {}, prefix + each.workload), facts(each)]);
    const instead =
      lane === undefined
        ? html("p", { class: "faint" }, place ? "The roofline of b." : hint)
        : html("h3", {}, `${prefix}nothing matches`);
    return html("section", {}, html("div", {}, chosen.length ? described : instead), roofline(side, lane, chooseLane));
  });
}
