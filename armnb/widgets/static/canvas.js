// The drawn graph, in which the pointer and the keys choose, fold and connect. Python places every box and edge.

const ARROWS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

class GraphCanvas {
  constructor(actions, savedView) {
    this.actions = actions;
    this.savedView = savedView;
    this.chosen = ""; // the chosen layer
    this.group = null; // the key of the folded group that the keys or a search have marked
    this.edge = null; // the chosen connection, as the [layer, operand] at which it ends
    this.source = null; // the output from which the user is drawing a connection
    this.found = new Set();
    this.world = svg("g");
    this.wire = svg("path", { class: "wire" });
    this.element = svg(
      "svg",
      {
        class: "graph",
        tabindex: 0,
        role: "application",
        "aria-label": "The graph. Arrows choose a box, Enter opens it, Delete removes it.",
        onpointerdown: (event) => this.press(event),
        onpointermove: (event) => this.source && this.drawWire(event),
        onkeydown: (event) => this.key(event),
      },
      this.world,
    );
    this.camera = new Camera(this.element, (view) => this.showView(view), actions.covered);
    this.minimap = new Minimap(this.camera);
    this.element.addEventListener("wheel", (event) => this.camera.wheel(event), { passive: false });
  }

  show(scene) {
    const before = this.scene && this.current;
    this.needsHome ||= scene.opened !== this.scene?.opened;
    this.scene = scene;
    this.boxByLayer = new Map(scene.boxes.flatMap((box) => box.layers.map(([name]) => [name, box])));
    this.edge = null;
    this.letGo();
    this.nodes = new Map(scene.boxes.map((box) => [box, drawBox(box, scene.size, Boolean(scene.legend))]));
    this.paths = new Map(scene.edges.map((edge) => [edge, drawEdge(edge)]));
    const brackets = scene.brackets.map(drawBracket);
    refill(
      this.world,
      brackets,
      [...this.paths.values()],
      drawLabels(scene.edges),
      [...this.nodes.values()],
      this.wire,
    );
    this.camera.setScene(scene);
    this.minimap.show(scene);
    this.settle();
    this.mark();
    if (this.current?.id !== before?.id) this.camera.reveal(this.current);
  }

  // Adjusts the view after the graph or the canvas has changed size. A new graph is fitted to the canvas. So is a graph
  // that was fitted before, if it stays readable.
  settle() {
    const { camera, scene, savedView } = this;
    if (!camera.size[0]) return;
    const { x, y, scale, isFitted } = camera.view;
    const isReadable = camera.fittingScale >= 0.9 * scene.readable;
    if (this.needsHome && savedView?.opened === scene.opened && !savedView.isFitted) {
      camera.move(savedView.x, savedView.y, savedView.scale);
    } else if (this.needsHome) {
      camera.fit(0.9 * scene.readable);
      camera.reveal(this.current);
    } else if (isReadable && (isFitted || y + camera.bounds.bottom * scale < camera.size[1] / 4)) {
      camera.fit();
    } else {
      camera.move(x, y, scale, isFitted);
    }
    this.needsHome = false;
  }

  showView(view) {
    this.world.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
    this.minimap.showView();
    this.actions.moved({ ...view, opened: this.scene.opened });
  }

  // ---- What is chosen ----

  // The marked box: the marked group's box, or else the chosen layer's.
  get current() {
    const group = this.scene.groups.find(([key]) => key === this.group);
    return this.boxByLayer.get(group ? group[2] : this.chosen);
  }

  mark() {
    const { current, found } = this;
    for (const [box, node] of this.nodes) {
      node.classList.toggle("chosen", box === current);
      node.classList.toggle("found", found.has(box.id) || box.layers.some(([name]) => found.has(name)));
    }
    for (const [edge, path] of this.paths)
      path.classList.toggle("chosen", Boolean(edge.into) && edge.into === this.edge);
  }

  setChosen(layer) {
    this.chosen = layer;
    if (layer) this.edge = this.group = null;
    this.mark();
    this.camera.reveal(this.current);
  }

  // Marks a group without unfolding it.
  restOn(key) {
    this.group = key;
    this.actions.choose("");
    this.mark();
    this.camera.reveal(this.current);
  }

  goTo(box) {
    if (box?.family === "group") return this.restOn(box.id);
    this.group = null;
    this.actions.choose(box?.id ?? "");
    this.mark();
  }

  // ---- The pointer ----

  press(down) {
    if (down.button) return;
    const { port } = down.target;
    const [box, edge, bracket] = ["box", "edge", "bracket"].map((kind) => down.target.closest(`.${kind}`)?.[kind]);
    if (port?.link) {
      this.source = { box, port };
      this.drawWire(down);
      // After a click without a drag, the wire follows the pointer until a second click.
      return follow(this.element, down, null, (up, hasMoved) => hasMoved && this.drop(up));
    }
    if (this.source) return this.drop(down);
    const { x, y } = this.camera.view;
    const pan = (event) => this.camera.move(x + event.clientX - down.clientX, y + event.clientY - down.clientY);
    follow(this.element, down, pan, (up, hasMoved) => {
      if (hasMoved) return;
      if (bracket) return this.actions.fold(bracket.id);
      if (box?.family === "group") return this.actions.fold(box.id, true);
      this.edge = edge?.into ?? null;
      this.goTo(box);
    });
  }

  drawWire(event) {
    const [{ box, port }, { x, y, scale }] = [this.source, this.camera.view];
    const [atX, atY] = positionIn(this.element, event);
    const from = `${box.x + port.offset} ${box.y + this.scene.size[1]}`;
    this.wire.setAttribute("d", `M${from}L${(atX - x) / scale} ${(atY - y) / scale}`);
  }

  drop(event) {
    const target = document.elementFromPoint(event.clientX, event.clientY);
    const [box, source] = [target?.closest(".box")?.box, this.source];
    this.letGo();
    if (!source || !box || box === source.box || box.family === "group") return;
    const port = target.port?.into ? target.port : (box.inputs.find(({ open }) => open) ?? box.inputs[0]);
    this.actions.connect(source.port.link, ...(port?.into ?? [box.id, null]));
  }

  letGo() {
    this.source = null;
    this.wire.removeAttribute("d");
  }

  // ---- The keys ----

  // Returns the nearest box in a direction, or the first box if none is marked.
  neighbour([across, down]) {
    const { current, scene } = this;
    if (!current) return scene.boxes[0];
    const isAhead = ({ x, y }) => (down ? (y - current.y) * down > 0 : (x - current.x) * across > 0);
    const distance = ({ x, y }) => Math.abs(x - current.x) / 5 + Math.abs(y - current.y) * (down ? 1 : 4);
    return scene.boxes.filter(isAhead).sort((a, b) => distance(a) - distance(b))[0] ?? current;
  }

  foldAroundCurrent() {
    const id = this.current?.id;
    const bracket = this.scene.brackets.find(({ boxes }) => boxes.includes(id));
    if (!bracket) return;
    this.actions.fold(bracket.id);
    this.restOn(bracket.id);
  }

  openCurrent() {
    const { current, actions } = this;
    if (current?.family === "group") actions.fold(current.id, true);
    else if (current) actions.edit();
  }

  key(event) {
    const { camera, actions } = this;
    const arrow = ARROWS[event.key];
    const keys = {
      "+": () => camera.zoom(1.25),
      "=": () => camera.zoom(1.25),
      "-": () => camera.zoom(0.8),
      0: () => camera.fit(),
      Home: () => this.goTo(this.scene.boxes[0]),
      End: () => this.goTo(this.scene.boxes.at(-1)),
      Enter: () => this.openCurrent(),
      u: () => this.foldAroundCurrent(),
      "/": actions.find,
      a: actions.add,
      f: actions.fillWindow,
      Escape: () => (this.source ? this.letGo() : this.current ? this.goTo(null) : actions.leave()),
      Delete: actions.remove,
      Backspace: actions.remove,
    };
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || keys[event.key])) return;
    event.preventDefault();
    if (!arrow) keys[event.key]();
    else if (event.shiftKey) camera.pan(-80 * arrow[0], -80 * arrow[1]);
    else this.goTo(this.neighbour(arrow));
  }
}
