// Draws the graph's boxes, edges and brackets as SVG. Each element keeps its data, for the pointer handlers.

const LINE_LETTERS = 29;
const LABEL_LETTERS = 36;

function drawEdge(edge) {
  const curves = edge.points.slice(1).map(([x, y], at) => {
    const [fromX, fromY] = edge.points[at];
    return `C${fromX} ${(fromY + y) / 2} ${x} ${(fromY + y) / 2} ${x} ${y}`;
  });
  const d = `M${edge.points[0].join(" ")}${curves.join("")}`;
  const line = svg("path", { class: "line", d: `${d}m-3 -7l3 4l3 -4` });
  const group = svg("g", { class: "edge" }, svg("title", {}, edge.label), line, svg("path", { class: "reach", d }));
  return Object.assign(group, { edge });
}

// Draws one label for each point at which edges start. If two labels would overlap, the one on the right is kept.
function drawLabels(edges) {
  const starts = [...Map.groupBy(edges, ({ points }) => String(points[0])).values()].map((together) => {
    const [[x, y], labels] = [together[0].points[0], new Set(together.map(({ label }) => label))];
    return { x, y, label: labels.size > 1 ? "several tensors" : together[0].label };
  });
  starts.sort((a, b) => a.y - b.y || b.x - a.x);
  const labels = [];
  let last = null;
  for (const start of starts) {
    const free = last?.y === start.y ? Math.floor((last.x - start.x - 12) / 6.3) : Infinity;
    const room = Math.min(free, LABEL_LETTERS);
    if (room < 12 || !start.label) continue;
    labels.push(svg("text", { class: "shape", x: start.x + 9, y: start.y + 14 }, shorten(start.label, room)));
    last = start;
  }
  return labels;
}

function secondLine(box, room) {
  if (box.problem) return `⚠ ${box.problem.length > room - 2 ? `${box.problem.slice(0, room - 3)}…` : box.problem}`;
  return box.unused ? `unused: ${shorten(box.name, room - 8)}` : shorten(box.name, room);
}

function drawBox(box, [width, height], isColoured) {
  const [left, right] = [6 - width / 2, width / 2 - 6];
  const port = (kind, y, title, data) =>
    Object.assign(svg("circle", { class: `port ${kind}`, cx: data.offset, cy: y, r: 4 }, svg("title", {}, title)), {
      port: data,
    });
  const plain = box.colour ? `color-mix(in srgb, ${box.colour} 40%, var(--paper))` : "var(--paper)";
  const tint = box.heat == null ? plain : heatColour(box.heat);
  const isGroup = box.family === "group";
  const title = (isGroup ? "▸ " : "") + box.title;
  // A note, such as a time, replaces the text at the top right. If the title is long, it goes on the second line.
  const isNoteBelow = box.note && title.length + box.note.length >= LINE_LETTERS;
  const room = LINE_LETTERS - (isNoteBelow ? box.note.length + 1 : 0);
  const state = box.problem ? "wrong" : box.waits ? "waits" : box.unused ? "unused" : "";
  const group = svg(
    "g",
    { class: `box ${box.family} ${state}`, transform: `translate(${box.x} ${box.y})`, "data-id": box.id },
    svg("title", {}, box.problem ?? box.tip, box.unused && "\nNo output depends on this."),
    isGroup && svg("rect", { class: "pile", x: 3 - width / 2, y: 3, width, height, rx: 5 }),
    svg("rect", { class: "face", x: -width / 2, width, height, rx: 5, style: isColoured && `fill: ${tint}` }),
    svg("text", { class: "title", x: left, y: 14 }, title),
    !box.note && svg("text", { class: "faint end", x: right, y: 14 }, box.aside),
    svg("text", { class: `name ${box.problem ? "problem" : "faint"}`, x: left, y: 28 }, secondLine(box, room)),
    svg("text", { class: "note end", x: right, y: isNoteBelow ? 28 : 14 }, box.note),
    box.helpers > 0 && svg("text", { class: "helpers end", x: -10, y: height + 12 }, `+${box.helpers} added`),
    box.inputs.map((each) => port(each.open ? "in open" : "in", 0, each.role, each)),
    box.outputs.map((each) => port("out", height, "Drag to a layer to connect", each)),
  );
  return Object.assign(group, { box });
}

function drawBracket(bracket) {
  const { x, top, bottom, title } = bracket;
  const text = `▾ ${shorten(title, Math.max(Math.floor((bottom - top) / 6.5) - 2, 3))}`;
  const group = svg(
    "g",
    { class: "bracket", "data-id": bracket.id },
    svg("title", {}, `${title}. Click to fold.`),
    svg("rect", { x: x - 4, y: top, width: 17, height: bottom - top }),
    svg("path", { d: `M${x + 15} ${top}h-4V${bottom}h4` }),
    svg("text", { transform: `translate(${x} ${top}) rotate(90)` }, text),
  );
  return Object.assign(group, { bracket });
}
