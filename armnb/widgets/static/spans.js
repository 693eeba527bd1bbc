// Spans in typed arrays, and the chart that draws them. Nothing here asks Python.

const GUTTER = 190;
const AXIS = 22;
const LANE = { least: 3, most: 24, labelled: 12 };

function unpacked(packed) {
  const read = (Type, view) => view && new Type(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));
  const spans = { start: read(Float64Array, packed.start), duration: read(Float32Array, packed.duration) };
  for (const name of ["workload", "inference", "thread"]) spans[name] = read(Uint32Array, packed[name]);
  spans.longest = spans.duration.reduce((most, each) => Math.max(most, each), 0);
  return spans;
}

// The positions of the spans that may touch [from, to]. They are sorted by their starts.
function within(spans, from, to) {
  const first = (time) => {
    let [low, high] = [0, spans.start.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (spans.start[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  };
  return [first(from - spans.longest), first(to)];
}

// Time 0 is the start of each side's picked inference, so that two profiles line up.
class Chart {
  constructor(data, canvas) {
    this.data = data;
    this.canvas = canvas;
    this.sides = data.sides.map((side) => ({
      ...side,
      runs: unpacked(side.runs),
      executions: unpacked(side.executions),
      threads: side.threads && unpacked(side.threads),
      picked: side.first,
    }));
    this.byThread = false;
    this.scroll = 0;
    this.chosen = {};
    this.showPicked();
  }

  origin(side) {
    return side.runs.start[side.picked];
  }

  showPicked() {
    const longest = Math.max(...this.sides.map((side) => side.runs.duration[side.picked]), 0.01);
    [this.from, this.to] = [-0.01 * longest, 1.01 * longest];
  }

  get whole() {
    const end = ({ runs }) => runs.start.at(-1) + runs.longest;
    const from = Math.min(...this.sides.map((side) => side.runs.start[0] - this.origin(side)));
    const to = Math.max(...this.sides.map((side) => end(side) - this.origin(side)));
    return [from - 0.01 * (to - from), to + 0.01 * (to - from) + 0.001];
  }

  setView(from, span) {
    const [first, last] = this.whole;
    const width = clamp(span, 0.02, Math.max(last - first, 0.02));
    this.from = clamp(from, first - width / 2, last - width / 2);
    this.to = this.from + width;
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    const [span, [first, last]] = [this.to - this.from, this.whole];
    const change = clamp(span / factor, 0.02, last - first) / span;
    this.setView(around - (around - this.from) * change, span * change);
  }

  get labels() {
    if (!this.byThread) return this.data.lanes;
    const name = (place) => (this.sides.length > 1 ? `${"ab"[place]}: thread` : "thread");
    return this.sides.flatMap((side, place) =>
      Array.from({ length: side.thread_count }, (_, n) => `${name(place)} ${n}`),
    );
  }

  measure(width, mostHeight) {
    const count = this.labels.length;
    this.width = width;
    this.laneHeight = clamp(Math.floor((mostHeight - AXIS) / count), LANE.least, LANE.most);
    this.height = Math.min(mostHeight, AXIS + count * this.laneHeight);
    this.scroll = clamp(this.scroll, 0, AXIS + count * this.laneHeight - this.height);
  }

  x(time) {
    return GUTTER + ((time - this.from) / (this.to - this.from)) * (this.width - GUTTER);
  }

  time(x) {
    return this.from + ((x - GUTTER) / (this.width - GUTTER)) * (this.to - this.from);
  }

  y(lane) {
    return AXIS + lane * this.laneHeight - this.scroll;
  }

  laneAt(y) {
    const lane = Math.floor((y - AXIS + this.scroll) / this.laneHeight);
    return y >= AXIS && lane < this.labels.length ? lane : null;
  }

  // A side's spans, the lane of each, and the part of a lane's height that the side has.
  rows(side, place) {
    const spans = this.byThread ? side.threads : side.executions;
    const [before, lanes] = [place && this.sides[0].thread_count, side.workloads.map((workload) => workload.lane)];
    const laneOf = this.byThread ? (at) => before + spans.thread[at] : (at) => lanes[spans.workload[at]];
    const height = this.laneHeight / (this.byThread ? 1 : this.sides.length);
    return { spans, laneOf, height, offset: this.byThread ? 0 : place * height };
  }

  spanAt(x, y) {
    const [lane, reach] = [this.laneAt(y), (3 * (this.to - this.from)) / (this.width - GUTTER)];
    let best = null;
    this.sides.forEach((side, place) => {
      const { spans, laneOf, height, offset } = this.rows(side, place);
      const [time, depth] = [this.time(x) + this.origin(side), y - this.y(lane) - offset];
      if (x < GUTTER || depth < 0 || depth >= height) return;
      for (let [at, end] = within(spans, time - reach, time + reach); at < end; at++) {
        const distance = Math.max(spans.start[at] - time, time - spans.start[at] - spans.duration[at], 0);
        if (laneOf(at) !== lane || distance > (best?.distance ?? reach)) continue;
        best = {
          distance,
          place,
          workload: side.workloads[spans.workload[at]],
          inference: spans.inference[at],
          length: spans.duration[at],
        };
      }
    });
    return best;
  }

  draw(theme) {
    const { canvas, width, height } = this;
    const ratio = window.devicePixelRatio;
    Object.assign(canvas, { width: width * ratio, height: height * ratio }).style.height = `${height}px`;
    const pen = canvas.getContext("2d");
    pen.scale(ratio, ratio);
    pen.font = `11px ${theme.font}`;
    pen.textBaseline = "middle";
    this.drawAxis(pen, theme);
    pen.beginPath();
    pen.rect(0, AXIS, width, height);
    pen.clip();
    this.drawLabels(pen, theme);
    pen.beginPath();
    pen.rect(GUTTER, AXIS, width, height);
    pen.clip();
    this.sides.forEach((side, place) => this.drawSpans(pen, theme, side, place));
    if (this.stretch) {
      pen.fillStyle = theme.highlight;
      pen.fillRect(this.x(this.stretch[0]), AXIS, this.x(this.stretch[1]) - this.x(this.stretch[0]), height);
    }
  }

  drawAxis(pen, theme) {
    const rough = ((this.to - this.from) * 110) / Math.max(this.width - GUTTER, 110);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const [unit, scale] = step >= 1e5 ? ["s", 1e6] : step >= 100 ? ["ms", 1e3] : ["µs", 1];
    for (let tick = Math.ceil(this.from / step); tick * step < this.to; tick++) {
      const x = Math.round(this.x(tick * step));
      pen.fillStyle = theme.rule;
      pen.fillRect(x, 4, 1, this.height);
      pen.fillStyle = theme.faint;
      pen.fillText(`${Number(((tick * step) / scale).toPrecision(10))} ${unit}`, x + 4, 11);
    }
  }

  // Where lanes are too thin for text, the chosen one and the slowest are labelled.
  drawLabels(pen, theme) {
    const { labels, laneHeight } = this;
    const chosen = this.byThread ? undefined : this.chosen.lane;
    this.slowest ??= this.sides
      .flatMap((side) => side.workloads)
      .sort((a, b) => b.median_us - a.median_us)
      .map((each) => each.lane);
    const [apart, taken] = [Math.ceil(LANE.labelled / laneHeight), new Set()];
    for (const lane of this.byThread ? labels.keys() : [chosen ?? this.slowest[0], ...this.slowest]) {
      const y = this.y(lane);
      if (taken.has(lane) || y < 0 || y > this.height) continue;
      for (let near = 1 - apart; near < apart; near++) taken.add(lane + near);
      pen.fillStyle = lane === chosen ? theme.highlight : theme.rule;
      pen.fillRect(
        GUTTER,
        lane === chosen ? y : Math.floor(y + laneHeight / 2),
        this.width,
        lane === chosen ? laneHeight : 0.5,
      );
      pen.fillStyle = lane === chosen ? theme.brand : theme.ink;
      pen.textAlign = "right";
      pen.fillText(
        shorten(labels[lane], 30),
        GUTTER - 8,
        clamp(y + laneHeight / 2, AXIS + 5, this.height - 5),
        GUTTER - 12,
      );
    }
    pen.textAlign = "left";
  }

  // Spans that share a pixel become one bar, so a frame costs little more than a loop over the visible ones.
  drawSpans(pen, theme, side, place) {
    const { spans, laneOf, height, offset } = this.rows(side, place);
    const [origin, scale] = [this.origin(side), (this.width - GUTTER) / (this.to - this.from)];
    const [open, gap] = [[], height >= 6 ? 1 : 0];
    const close = ({ left, right, workload, lane }) => {
      const y = this.y(lane) + offset;
      if (y < AXIS - height || y > this.height) return;
      const [from, width] = [Math.max(left, GUTTER), Math.min(right, this.width) - Math.max(left, GUTTER)];
      const isDim = this.byThread && this.chosen.lane !== undefined && workload.lane !== this.chosen.lane;
      pen.globalAlpha = isDim ? 0.3 : place && !this.byThread ? 0.55 : 1;
      pen.fillStyle = workload.colour;
      pen.fillRect(from, y + gap, width > 4 ? width - 0.5 : width, height - 2 * gap);
      pen.globalAlpha = 1;
      if (workload.fell_back && width > 2) {
        pen.strokeStyle = theme.ink;
        pen.strokeRect(from, y + gap, width, height - 2 * gap);
      }
      if (width < 44 || height < 13) return;
      pen.fillStyle = isDim ? theme.ink : "white";
      pen.fillText(
        shorten(workload.layer ?? workload.workload, Math.floor(width / 7)),
        from + 3,
        y + height / 2 + 1,
        width - 6,
      );
    };
    for (let [at, end] = within(spans, this.from + origin, this.to + origin); at < end; at++) {
      const left = GUTTER + (spans.start[at] - origin - this.from) * scale;
      const [right, lane] = [left + Math.max(spans.duration[at] * scale, 1), laneOf(at)];
      if (right < GUTTER) continue;
      const [bar, workload] = [open[lane], side.workloads[spans.workload[at]]];
      if (bar && right - left < 1.5 && left < bar.right + 0.5 && (bar.workload === workload || left < bar.left + 1)) {
        bar.right = Math.max(bar.right, right);
        continue;
      }
      if (bar) close(bar);
      open[lane] = { left, right, workload, lane };
    }
    open.forEach(close);
  }
}
