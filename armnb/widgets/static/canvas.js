// The drawn graph: panning, zooming, choosing and connecting. Python has placed every box and edge.

class GraphCanvas {
  constructor(actions) {
    this.actions = actions;
    this.scene = { boxes: [], edges: [], size: [0, 0] };
    this.view = { x: 0, y: 0, scale: 1 };
    this.edge = null; // the chosen connection, as the [layer, operand] at which it ends
    this.source = null; // the output from which a connection has been begun
    this.world = svg("g");
    this.wire = svg("path", { class: "wire" });
    this.element = svg(
      "svg",
      {
        class: "graph",
        tabindex: 0,
        role: "application",
        "aria-label": "The graph. Arrows choose a layer, Enter opens it, Delete removes it.",
        onpointerdown: (event) => this.press(event),
        onpointermove: (event) => this.source && this.drawWire(event),
        onkeydown: (event) => this.key(event),
      },
      this.world,
    );
    this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  show(scene) {
    const [isNew, before] = [scene.opened !== this.scene.opened, this.boxOfChosen()];
    this.scene = scene;
    this.edge = this.source = null;
    this.needsHome ||= isNew;
    const labels = new Map(scene.edges.map((edge) => [String(edge.points[0]), edge]));
    this.nodes = new Map(scene.boxes.map((box) => [box, this.drawBox(box)]));
    this.paths = new Map(scene.edges.map((edge) => [edge, this.drawEdge(edge)]));
    refill(
      this.world,
      [...this.paths.values()],
      [...labels.values()].map(({ points: [[x, y]], label }, place, all) => {
        const isCrowded = all.some(({ points: [[x2, y2]] }) => y2 === y && x2 > x && x2 - x < 7 * label.length);
        const drop = isCrowded ? 24 + 11 * (place % 2) : 14;
        return svg("text", { class: "shape", x: x + 9, y: y + drop }, label);
      }),
      [...this.nodes.values()],
      this.wire,
    );
    this.wire.removeAttribute("d");
    this.resized();
    this.mark();
    if (this.boxOfChosen()?.id !== before?.id) this.reveal();
  }

  drawEdge(edge) {
    const curves = edge.points.slice(1).map(([x, y], at) => {
      const [fromX, fromY] = edge.points[at];
      return `C${fromX} ${(fromY + y) / 2} ${x} ${(fromY + y) / 2} ${x} ${y}`;
    });
    const d = `M${edge.points[0].join(" ")}${curves.join("")}`;
    const line = svg("path", { class: "line", d: `${d}m-4 -10l4 6l4 -6` });
    const group = svg("g", { class: "edge" }, svg("title", {}, edge.label), line, svg("path", { class: "reach", d }));
    return Object.assign(group, { edge });
  }

  drawBox(box) {
    const [width, height] = this.scene.size;
    const [left, right] = [8 - width / 2, width / 2 - 8];
    const port = (kind, offset, y, title, data) =>
      Object.assign(svg("circle", { class: `port ${kind}`, cx: offset, cy: y, r: 5 }, svg("title", {}, title)), data);
    const heat = box.heat == null ? null : `color-mix(in srgb, #f4511e ${70 * box.heat}%, var(--paper))`;
    const tint = heat ?? (box.colour ? `color-mix(in srgb, ${box.colour} 40%, var(--paper))` : "var(--paper)");
    const room = 34 - (box.note ? box.note.length + 1 : 0);
    const group = svg(
      "g",
      {
        class: `box ${box.family}${box.problem ? " wrong" : box.waits ? " waits" : ""}`,
        transform: `translate(${box.x} ${box.y})`,
        "data-id": box.id,
      },
      svg("title", {}, box.problem ?? (box.family === "group" ? "Click to unfold" : box.id)),
      box.family === "group" && svg("rect", { class: "pile", x: 4 - width / 2, y: 4, width, height, rx: 6 }),
      svg("rect", { x: -width / 2, width, height, rx: 6, style: this.scene.legend && `fill: ${tint}` }),
      svg("text", { class: "title", x: left, y: 18 }, (box.family === "group" ? "▸ " : "") + box.title),
      svg("text", { class: "faint end", x: right, y: 18 }, box.weights),
      svg("text", { class: box.problem ? "problem" : "faint", x: left, y: 36 }, this.secondLine(box, room)),
      svg("text", { class: "end", x: right, y: 36 }, box.note),
      box.inputs.map(({ offset, role, place, open }) => port(open ? "in open" : "in", offset, 0, role, { place })),
      box.outputs.map((offset, output) => port("out", offset, height, "Drag to a layer to connect", { output })),
    );
    return Object.assign(group, { box });
  }

  secondLine(box, room) {
    if (!box.problem) return shorten(box.name, room);
    return `⚠ ${box.problem.length > room - 2 ? `${box.problem.slice(0, room - 3)}…` : box.problem}`;
  }

  boxOf(layer) {
    return this.scene.boxes.find((box) => box.layers.some(([name]) => name === layer));
  }

  mark() {
    for (const [box, node] of this.nodes) {
      node.classList.toggle("chosen", box === this.boxOfChosen());
      node.classList.toggle(
        "found",
        box.layers.some(([name]) => this.found?.has(name)),
      );
    }
    for (const [edge, path] of this.paths)
      path.classList.toggle("chosen", Boolean(edge.into) && edge.into === this.edge);
  }

  boxOfChosen() {
    if (this.cached?.layer !== this.chosen || this.cached?.scene !== this.scene) {
      this.cached = { layer: this.chosen, scene: this.scene, box: this.boxOf(this.chosen) };
    }
    return this.cached.box;
  }

  setChosen(layer) {
    this.chosen = layer;
    if (layer) this.edge = null;
    this.mark();
    this.reveal();
  }

  // ---- The view ----

  get size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  get bounds() {
    const [width, height] = this.scene.size;
    const xs = this.scene.boxes.map((box) => box.x).sort((a, b) => a - b);
    const bottom = this.scene.boxes.reduce((most, box) => Math.max(most, box.y), 0) + height;
    return { left: (xs[0] ?? 0) - width / 2, right: (xs.at(-1) ?? 0) + width / 2, bottom };
  }

  resized() {
    if (!this.needsHome || !this.size[0]) return;
    this.needsHome = false;
    this.fit(0.85);
    this.reveal();
  }

  // The whole graph; or if that would be below `least` scale, its top.
  fit(least = 0.03) {
    const [{ left, right, bottom }, [width, height]] = [this.bounds, this.size];
    const scale = clamp(Math.min(width / (right - left + 40), height / (bottom + 40)), least, 1);
    const top = this.scene.boxes.filter((box) => box.y * scale < height);
    const middle = (Math.min(...top.map((box) => box.x)) + Math.max(...top.map((box) => box.x))) / 2 || 0;
    this.move(width / 2 - middle * scale, 16, scale);
  }

  move(x, y, scale = this.view.scale) {
    this.view = { x, y, scale };
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  zoom(factor, [aroundX, aroundY] = this.size.map((size) => size / 2)) {
    const { x, y, scale } = this.view;
    const change = clamp(scale * factor, 0.03, 3) / scale;
    this.move(aroundX - (aroundX - x) * change, aroundY - (aroundY - y) * change, scale * change);
  }

  // Moves no more than it takes to have the chosen layer in sight.
  reveal() {
    const [box, [width, height], { x, y, scale }] = [this.boxOfChosen(), this.size, this.view];
    if (!box || !width) return;
    const [reach, below] = [(this.scene.size[0] / 2 + 12) * scale, (this.scene.size[1] + 30) * scale];
    const [atX, atY] = [x + box.x * scale, y + box.y * scale];
    const isFar = atY < -height / 2 || atY > 1.5 * height;
    const [toX, toY] = isFar
      ? [width / 2, height / 2.5]
      : [clamp(atX, reach, width - reach), clamp(atY, 16, height - below)];
    this.move(x + toX - atX, y + toY - atY);
  }

  at(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  // At the graph's ends the wheel goes back to scrolling the notebook.
  wheel(event) {
    const { x, y, scale } = this.view;
    const lines = event.deltaMode ? 20 : 1;
    const lowest = Math.min(y, this.size[1] - 24 - this.bounds.bottom * scale);
    const next = clamp(y - event.deltaY * lines, lowest, Math.max(y, 16));
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(-clamp(event.deltaY * lines, -60, 60) / 250), this.at(event));
    else if (next !== y || event.deltaX) this.move(x - event.deltaX * lines, next);
    else return;
    event.preventDefault();
  }

  // ---- Pointing and keys ----

  press(down) {
    if (down.button) return;
    const { output } = down.target;
    const [box, edge] = [down.target.closest(".box")?.box, down.target.closest(".edge")?.edge];
    if (output !== undefined) {
      this.source = { box, output };
      this.drawWire(down);
      // Without a drag the wire stays in hand, for a second click.
      return follow(
        this.element,
        down,
        () => {},
        (up, hasMoved) => hasMoved && this.drop(up),
      );
    }
    if (this.source) return this.drop(down);
    const { x, y } = this.view;
    const pan = (event) => this.move(x + event.clientX - down.clientX, y + event.clientY - down.clientY);
    follow(this.element, down, pan, (up, hasMoved) => {
      if (hasMoved) return;
      if (box?.family === "group") return this.actions.unfold(box.id);
      this.edge = edge?.into ?? null;
      this.actions.choose(box?.id ?? "");
      this.mark();
    });
  }

  drawWire(event) {
    const [{ box, output }, { x, y, scale }, [atX, atY]] = [this.source, this.view, this.at(event)];
    const from = `${box.x + box.outputs[output]} ${box.y + this.scene.size[1]}`;
    this.wire.setAttribute("d", `M${from}L${(atX - x) / scale} ${(atY - y) / scale}`);
  }

  drop(event) {
    const target = document.elementFromPoint(event.clientX, event.clientY);
    const [box, { box: from, output }] = [target?.closest(".box")?.box, this.source];
    this.letGo();
    if (box && box !== from && box.family !== "group")
      this.actions.connect([from.id, output], box.id, target.place ?? null);
  }

  letGo() {
    this.source = null;
    this.wire.removeAttribute("d");
  }

  key(event) {
    const { boxes } = this.scene;
    const [box, { x, y }] = [this.boxOfChosen(), this.view];
    const arrow = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [1, 0], ArrowRight: [-1, 0] }[event.key];
    const step = () => boxes[clamp(boxes.indexOf(box) - arrow[0] - arrow[1], 0, boxes.length - 1)];
    const keys = {
      "+": () => this.zoom(1.25),
      "=": () => this.zoom(1.25),
      "-": () => this.zoom(0.8),
      0: () => this.fit(),
      Enter: this.actions.enter,
      Escape: () => (this.source ? this.letGo() : this.actions.choose("")),
      Delete: this.actions.remove,
      Backspace: this.actions.remove,
    };
    if (event.ctrlKey || event.metaKey || !(arrow || keys[event.key])) return;
    event.preventDefault();
    if (!arrow) keys[event.key]();
    else if (event.shiftKey) this.move(x + 80 * arrow[0], y + 80 * arrow[1]);
    else if (boxes.length) this.actions.choose(step().layers[0][0]);
  }
}
