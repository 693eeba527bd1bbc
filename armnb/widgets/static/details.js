// The details that the Timeline shows for the chosen workload.

const MOST_DESCRIBED = 4;
const LIMITS = {
  compute: "Arithmetic holds it back.",
  memory: "Reading its data holds it back.",
  neither: "It is far below both roofs, so overhead or a slow kernel holds it back.",
};

const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const listed = (shapes) => shapes?.map((shape) => `[${shape.map((size) => size ?? "?").join(", ")}]`).join(" ");

// Describes a workload's limit. The sloping roof that applies depends on which cache the data fits into, so the
// roofline also marks this workload's own limit.
function limitOf({ of_limit, gops, gb_per_s, bound }) {
  const limit = gops ? `${rounded(gops / of_limit)} Gop/s` : `${rounded(gb_per_s / of_limit)} GB/s`;
  const mark = gops ? " (the bar above its dot)" : "";
  return `${percent(of_limit)} of the ${limit} that this CPU allows for data of its size${mark}. ${LIMITS[bound] ?? ""}`;
}

function facts(workload) {
  const { gops, gb_per_s, of_limit, median_us, min_us, max_us } = workload;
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
    limit: of_limit && limitOf(workload),
  };
  const known = Object.entries(rows).filter(([, text]) => text);
  return html(
    "dl",
    {},
    known.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
  );
}

// Returns a section for each profile: the chosen lane's workloads, or else a hint, next to the roofline.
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
