// A small map of the whole graph, with a frame around the visible part. It is hidden if the whole graph is visible.

class Minimap {
  constructor(camera) {
    this.camera = camera;
    this.boxes = svg("path");
    this.frame = svg("rect");
    const onpointerdown = (down) => {
      this.goTo(down);
      follow(this.element, down, (event) => this.goTo(event));
    };
    const properties = { class: "minimap", preserveAspectRatio: "none", "aria-hidden": "true", onpointerdown };
    this.element = svg("svg", properties, this.boxes, this.frame);
  }

  // The map is a little wider than the graph, so that a simple chain of layers looks narrow.
  get area() {
    const { left, right, bottom } = this.camera.bounds;
    return { x: left - 100, width: right - left + 200, height: bottom };
  }

  show({ boxes, size: [width, height] }) {
    const { area } = this;
    this.element.setAttribute("viewBox", `${area.x} 0 ${area.width} ${area.height}`);
    const outlines = boxes.map(({ x, y }) => `M${x - width / 2} ${y}h${width}v${height}h${-width}z`);
    this.boxes.setAttribute("d", outlines.join(""));
  }

  showView() {
    const { view, size, bounds } = this.camera;
    const [x, y, width, height] = [-view.x, -view.y, ...size].map((pixels) => pixels / view.scale);
    fill(this.frame, { x, y, width, height }, []);
    const isWhole = x <= bounds.left && y <= 0 && x + width >= bounds.right && y + height >= bounds.bottom;
    this.element.toggleAttribute("hidden", isWhole);
  }

  goTo(event) {
    const [[x, y], { area, element }] = [positionIn(this.element, event), this];
    if (!element.clientWidth) return;
    this.camera.centre(area.x + (x / element.clientWidth) * area.width, (y / element.clientHeight) * area.height);
  }
}
