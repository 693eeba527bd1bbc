// Spans in typed arrays, and the chart that draws them. Nothing here calls Python.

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

// Returns the range of indices of the spans that may overlap [from, to]. The spans are sorted by their starts.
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
  // The mode "workloads" has a lane for each workload, and "threads" has one for each thread. The mode "medians" shows
  // one span for each workload, as long as its median time.
  constructor(data, canvas, mode = data.changes ? "medians" : "workloads") {
    this.data = data;
    this.canvas = canvas;
    this.sides = data.sides.map((side) => ({
      ...side,
      runs: unpacked(side.runs),
      medians: unpacked(side.medians),
      executions: unpacked(side.executions),
      threads: side.threads && unpacked(side.threads),
      picked: side.first,
    }));
    this.hasThreads = this.sides.every((side) => side.threads);
    this.mode = mode === "threads" && !this.hasThreads ? "workloads" : mode;
    this.scroll = 0;
    this.lane = undefined; // the chosen lane
    this.names = []; // the lanes whose names are drawn, and where
    this.showPicked();
  }

  get byThread() {
    return this.mode === "threads";
  }

  get showsMedians() {
    return this.mode === "medians";
  }

  // The user's view settings, which are restored after a reload.
  get view() {
    const { mode, from, to, scroll } = this;
    return { id: this.data.id, mode, from, to, scroll, picked: this.sides.map((side) => side.picked) };
  }

  restore(view) {
    if (view?.id !== this.data.id) return;
    const { mode, from, to, scroll } = view;
    Object.assign(this, { mode, from, to, scroll });
    this.sides.forEach((side, place) => (side.picked = view.picked[place]));
  }

  setMode(mode) {
    const isSameTime = this.showsMedians === (mode === "medians");
    this.mode = mode;
    this.needsReveal = true;
    if (!isSameTime) this.showPicked();
  }

  setLane(lane) {
    this.needsReveal ||= lane !== this.lane;
    this.lane = lane;
  }

  pick(sides, numberFor) {
    for (const side of sides) side.picked = clamp(numberFor(side), 0, side.runs.start.length - 1);
    if (this.showsMedians) this.mode = "workloads";
    this.showPicked();
  }

  origin(side) {
    return this.showsMedians ? 0 : side.runs.start[side.picked];
  }

  // The time range of the picked inference, or of the medians, on the slower side.
  get oneInference() {
    const end = ({ start, duration }) => start.reduce((most, time, at) => Math.max(most, time + duration[at]), 0);
    const lengthOf = (side) => (this.showsMedians ? end(side.medians) : side.runs.duration[side.picked]);
    const longest = Math.max(...this.sides.map(lengthOf), 0.01);
    return [-0.01 * longest, 1.01 * longest];
  }

  showPicked() {
    [this.from, this.to] = this.oneInference;
  }

  showAll() {
    [this.from, this.to] = this.whole;
  }

  // Zooms to where a lane's workloads run on both sides.
  showLane(lane) {
    if (this.byThread) return this.showPicked();
    const ends = this.sides.flatMap((side, place) => {
      const [{ spans, laneOf }, origin] = [this.rows(side, place), this.origin(side)];
      const isWanted = (at) => laneOf(at) === lane && (this.showsMedians || spans.inference[at] === side.picked);
      const found = [...spans.start.keys()].filter(isWanted);
      return found.flatMap((at) => [spans.start[at] - origin, spans.start[at] + spans.duration[at] - origin]);
    });
    const [from, to] = [Math.min(...ends), Math.max(...ends)];
    if (ends.length) this.setView(from - (to - from) / 2, 2 * (to - from));
  }

  get whole() {
    if (this.showsMedians) return this.oneInference;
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
    const least = LANE.least * (this.byThread ? 1 : this.sides.length);
    this.laneHeight = clamp(Math.floor((mostHeight - AXIS) / count), least, LANE.most);
    this.height = Math.min(mostHeight, AXIS + count * this.laneHeight);
    if (this.needsReveal && this.lane !== undefined && !this.byThread) {
      const [top, room] = [this.lane * this.laneHeight, this.height - AXIS];
      const isInSight = top >= this.scroll && top + this.laneHeight <= this.scroll + room;
      if (!isInSight) this.scroll = top - room / 2;
    }
    this.needsReveal = false;
    this.scrollTo(this.scroll);
  }

  scrollTo(pixels) {
    this.scroll = clamp(pixels, 0, AXIS + this.labels.length * this.laneHeight - this.height);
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

  // Returns the workload lane that was clicked, or null. A name is taller than a thin lane, so a click on a name counts
  // for that name's lane.
  clickedLane(x, y) {
    const span = this.spanAt(x, y);
    if (span || this.byThread) return span?.workload.lane ?? null;
    const name = x < GUTTER && this.names.find((each) => Math.abs(each.y - y) <= LANE.labelled / 2);
    return name ? name.lane : this.laneAt(y);
  }

  // Returns a side's spans, a function for each span's lane, and the side's share of a lane's height.
  rows(side, place) {
    const spans = { workloads: side.executions, threads: side.threads, medians: side.medians }[this.mode];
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
          inference: spans.inference?.[at],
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
    if (!this.showsMedians) this.sides.forEach((side, place) => this.drawEnd(pen, theme, side, place));
    if (this.stretch) {
      pen.fillStyle = theme.highlight;
      pen.fillRect(this.x(this.stretch[0]), AXIS, this.x(this.stretch[1]) - this.x(this.stretch[0]), height);
    }
  }

  // Draws a line where a side's picked inference ends. Spans after the line belong to the next inference.
  drawEnd(pen, theme, side, place) {
    const x = Math.round(this.x(side.runs.duration[side.picked]));
    if (this.sides.length === 1 || x - this.x(0) < 60) return;
    pen.fillStyle = theme.ink;
    pen.fillRect(x, AXIS, 1, this.height);
    pen.textAlign = "right";
    pen.fillText(`${"ab"[place]} ends`, x - 4, AXIS + 8 + 12 * place);
    pen.textAlign = "left";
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

  // Draws the lanes' names. If lanes are too thin for text, only the chosen lane and the slowest lanes get one.
  drawLabels(pen, theme) {
    const { labels, laneHeight } = this;
    const chosen = this.byThread ? undefined : this.lane;
    this.names = [];
    this.slowest ??= this.sides
      .flatMap((side) => side.workloads)
      .sort((a, b) => b.median_us - a.median_us)
      .map((each) => each.lane);
    for (const lane of this.byThread ? labels.keys() : [chosen ?? this.slowest[0], ...this.slowest]) {
      const y = this.y(lane);
      if (y + laneHeight <= AXIS || y >= this.height) continue;
      const middle = clamp(y + laneHeight / 2, AXIS + 5, this.height - 5);
      if (this.names.some((name) => Math.abs(name.y - middle) < LANE.labelled)) continue;
      pen.fillStyle = lane === chosen ? theme.highlight : theme.rule;
      pen.fillRect(
        GUTTER,
        lane === chosen ? y : Math.floor(y + laneHeight / 2),
        this.width,
        lane === chosen ? laneHeight : 0.5,
      );
      pen.fillStyle = lane === chosen ? theme.brand : theme.ink;
      pen.textAlign = "right";
      pen.fillText(shorten(labels[lane], 30), GUTTER - 8, middle, GUTTER - 12);
      this.names.push({ lane, y: middle });
    }
    pen.textAlign = "left";
  }

  // Spans that share a pixel become one bar, so drawing costs little more than a loop over the visible spans.
  drawSpans(pen, theme, side, place) {
    const { spans, laneOf, height, offset } = this.rows(side, place);
    const [origin, scale] = [this.origin(side), (this.width - GUTTER) / (this.to - this.from)];
    const [open, gap] = [[], height >= 6 ? 1 : 0];
    // Next to a slower side, the faster side's later inferences are visible too. Dim them, so that they are not
    // mistaken for the picked inference.
    const dimsOthers = this.sides.length > 1 && !this.showsMedians && this.to - this.from < 3 * this.oneInference[1];
    const close = ({ left, right, workload, lane, inference }) => {
      const y = this.y(lane) + offset;
      if (y < AXIS - height || y > this.height) return;
      const [from, width] = [Math.max(left, GUTTER), Math.min(right, this.width) - Math.max(left, GUTTER)];
      const isUnchosen = this.byThread && this.lane !== undefined && workload.lane !== this.lane;
      const isDim = isUnchosen || (dimsOthers && inference !== side.picked);
      pen.globalAlpha = isDim ? 0.2 : place && !this.byThread ? 0.55 : 1;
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
      const right = left + Math.max(spans.duration[at] * scale, 1);
      if (right < GUTTER) continue;
      const lane = laneOf(at);
      const bar = open[lane];
      const workload = side.workloads[spans.workload[at]];
      if (bar && right - left < 1.5 && left < bar.right + 0.5 && (bar.workload === workload || left < bar.left + 1)) {
        bar.right = Math.max(bar.right, right);
        continue;
      }
      if (bar) close(bar);
      open[lane] = { left, right, workload, lane, inference: spans.inference?.[at] };
    }
    open.forEach(close);
  }
}
