// The Timeline's findings and tables. An element that stands for a layer has its lane in `data-lane`, and a click on it
// chooses that layer.

function findingsList(findings, laneByName, choose) {
  const piece = (each) => {
    if (!Array.isArray(each)) return each;
    const [text, layer] = each;
    const onclick = (event) => (event.stopPropagation(), choose(layer));
    return button(text, onclick, { class: "link", "data-lane": laneByName.get(layer) });
  };
  const item = (pieces) => {
    const [, first] = pieces.find(Array.isArray) ?? [];
    return html("li", { onclick: () => first && choose(first) }, pieces.map(piece));
  };
  return html("ul", { class: "findings" }, findings.map(item));
}

// Each row is { lane, name, cells }. A cell is a text or a <td>.
function rankingTable(label, headings, rows, chooseLane) {
  const line = ({ lane, name, cells }, place) =>
    html(
      "tr",
      { "data-lane": lane, onclick: () => chooseLane(lane) },
      html(
        "td",
        {},
        html("button", { type: "button", class: "link", title: name, tabindex: place ? -1 : 0 }, shorten(name, 48)),
      ),
      cells.map((cell) => (cell instanceof Node ? cell : html("td", {}, cell))),
    );
  const onkeydown = (event) => {
    const row = event.target.closest("tr");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button").focus();
    next.click();
  };
  const head = headings.map((text) => html("th", {}, text));
  const parts = [html("thead", {}, html("tr", {}, head)), html("tbody", { onkeydown }, rows.map(line))];
  return html("div", { class: "scrolling" }, html("table", { class: "ranking", "aria-label": label }, parts));
}

const barCell = (text, heat) => {
  const end = `${100 * Math.abs(heat)}%`;
  const colour = heatColour(Math.sign(heat) * 0.75);
  return html("td", { style: `width: 16%; background: linear-gradient(270deg, ${colour} ${end}, #0000 ${end})` }, text);
};

function slowestTable({ workloads }, chooseLane) {
  const sorted = [...workloads].sort((a, b) => b.median_us - a.median_us);
  const rows = sorted.map(({ lane, workload, type, backend, median_us, share }) => ({
    lane,
    name: workload,
    cells: [type, backend, barCell(duration(median_us), median_us / (sorted[0].median_us || 1)), percent(share)],
  }));
  return rankingTable("The slowest workloads", ["workload", "type", "backend", "median", "share"], rows, chooseLane);
}

// Returns a table of the rows of a comparison's frame, in the frame's order.
function changesTable(changes, chooseLane) {
  const largest = Math.abs(changes[0].difference_us) || 1;
  const time = (microseconds) => (microseconds === null ? "–" : duration(microseconds));
  const rows = changes.map(({ lane, layer, type, match, a_us, b_us, difference_us, ratio, low, high }) => {
    const difference = barCell(`${difference_us > 0 ? "+" : ""}${duration(difference_us)}`, difference_us / largest);
    const interval = low === null || high === null ? "unknown" : `${low.toFixed(2)} to ${high.toFixed(2)}`;
    const ratios = match === "both" ? [ratio.toFixed(2), interval] : ["–", match];
    return { lane, name: layer, cells: [type, time(a_us), time(b_us), difference, ...ratios] };
  });
  const headings = ["layer", "type", "a", "b", "b − a", "b / a", "95% interval"];
  return rankingTable("What changed", headings, rows, chooseLane);
}
