// The camera decides which part of the graph is visible. A point (x, y) of the graph is drawn at (view.x + x * scale,
// view.y + y * scale).

const ZOOM = { least: 0.01, most: 3 };
const LABEL_ROOM = 120; // an edge's label can reach this far beyond its box

class Camera {
  // `onMove(view)` is called after each change. `covered()` is the width at the right that the form hides.
  constructor(element, onMove, covered) {
    Object.assign(this, { element, onMove, covered });
    this.view = { x: 0, y: 0, scale: 1, isFitted: true };
  }

  setScene(scene) {
    const [width, height] = scene.size;
    const bounds = { left: -width / 2, right: width / 2, bottom: height };
    for (const { x, y } of scene.boxes) {
      bounds.left = Math.min(bounds.left, x - width / 2);
      bounds.right = Math.max(bounds.right, x + width / 2);
      bounds.bottom = Math.max(bounds.bottom, y + height);
    }
    for (const { x } of scene.brackets) bounds.left = Math.min(bounds.left, x - 4);
    Object.assign(this, { scene, bounds });
  }

  get size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  // The size of the part of the canvas that the form does not cover.
  get freeSize() {
    return [this.size[0] - this.covered(), this.size[1]];
  }

  // The scale at which the whole graph is visible.
  get fittingScale() {
    const [{ left, right, bottom }, [width, height], room] = [this.bounds, this.freeSize, 2 * this.scene.margin];
    return Math.min((width - room) / (right - left), (height - room) / bottom, 1);
  }

  // Shows the whole graph. If that needs a scale below `least`, it shows the graph's top at that scale.
  fit(least = ZOOM.least) {
    const [{ left, right }, [width]] = [this.bounds, this.freeSize];
    const withLabels = (width - 2 * this.scene.margin) / (right - left + LABEL_ROOM);
    const scale = Math.max(Math.min(this.fittingScale, Math.max(withLabels, this.scene.readable)), least);
    const spare = width - (right - left) * scale;
    const indent = Math.max((spare - LABEL_ROOM) / 2, Math.min(spare / 2, this.scene.margin));
    const x = spare < 0 ? width / 2 : indent - left * scale;
    this.move(x, this.scene.margin, scale, true);
  }

  // Sets the view, but keeps at least a little of the graph on the canvas.
  move(x, y, scale = this.view.scale, isFitted = false) {
    const [{ left, right, bottom }, [width, height], kept] = [this.bounds, this.size, 30 * Math.min(scale, 1)];
    this.view = {
      x: clamp(x, kept - right * scale, width - kept - left * scale),
      y: clamp(y, kept - bottom * scale, height - kept),
      scale,
      isFitted,
    };
    this.onMove(this.view);
  }

  pan(right, down) {
    this.move(this.view.x + right, this.view.y + down);
  }

  zoom(factor, [aroundX, aroundY] = this.size.map((size) => size / 2)) {
    const { x, y, scale } = this.view;
    const change = clamp(scale * factor, ZOOM.least, ZOOM.most) / scale;
    this.move(aroundX - (aroundX - x) * change, aroundY - (aroundY - y) * change, scale * change);
  }

  centre(graphX, graphY) {
    const [[width, height], { scale }] = [this.size, this.view];
    this.move(width / 2 - graphX * scale, height / 2 - graphY * scale);
  }

  // Pans just far enough to make a box visible.
  reveal(box) {
    const [[width, height], { x, y, scale }] = [this.freeSize, this.view];
    if (!box || !width) return;
    const [reach, below] = [(this.scene.size[0] / 2 + 4) * scale, (this.scene.size[1] + 4) * scale];
    const [atX, atY] = [x + box.x * scale, y + box.y * scale];
    const isFar = atY < -height / 2 || atY > 1.5 * height;
    const [toX, toY] = isFar
      ? [width / 2, height / 2.5]
      : [clamp(atX, reach, width - reach), clamp(atY, 4, height - below)];
    if (toX !== atX || toY !== atY) this.pan(toX - atX, toY - atY);
  }

  // Pans or zooms by the wheel. At the graph's top and bottom, the wheel scrolls the notebook instead.
  wheel(event) {
    const { x, y, scale } = this.view;
    const lines = event.deltaMode ? 20 : 1;
    const lowest = Math.min(y, this.size[1] - this.scene.margin - this.bounds.bottom * scale);
    const next = clamp(y - event.deltaY * lines, lowest, Math.max(y, this.scene.margin));
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(-clamp(event.deltaY * lines, -60, 60) / 250), positionIn(this.element, event));
    else if (Math.abs(next - y) > 0.5 || event.deltaX) this.move(x - event.deltaX * lines, next);
    else return;
    event.preventDefault();
  }
}
