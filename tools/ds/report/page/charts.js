// Charts, as SVG. They know nothing of services or runs.

const colours = ["blue", "orange", "green", "purple", "grey"].map((name) => `var(--${name})`);
const colourOfLine = (n) => colours[n] ?? `hsl(${(n * 137) % 360} 60% 48%)`;

/** The least and greatest of the numbers among `values`, which are never the same. */
function extent(values) {
  let [lo, hi] = [Infinity, -Infinity];
  for (const value of values) if (isNumber(value)) [lo, hi] = [Math.min(lo, value), Math.max(hi, value)];
  if (lo > hi) return [0, 1];
  if (hi - lo > 1e-13 * Math.abs(lo)) return [lo, hi];
  const room = Math.abs(lo) / 10 || 1;
  return [lo === 0 ? 0 : lo - room, hi + room];
}

function ticksIn([lo, hi], wanted, areWhole) {
  const rough = (hi / 2 - lo / 2) / (wanted / 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(power * [1, 2, 5, 10].find((m) => m * power >= rough * 0.999), areWhole ? 1 : 0);
  const first = Math.ceil(lo / gap - 1e-9);
  const all = Array.from({ length: 2 * wanted }, (_, i) => (first + i) * gap);
  return all.filter((tick) => tick <= hi + gap * 1e-9);
}

/** Axes, with `x` and `y` to place values between them. An axis is {domain, format, whole, name}. */
class Plot {
  constructor(label, across, up, { width = 520, height = 210, left = null } = {}) {
    const spell = (axis, tick) => (axis.format ?? ((value) => number(value, 14)))(tick);
    const upTicks = up ? (up.ticks ?? ticksIn(up.domain, 5, up.whole)) : [];
    this.left = left ?? Math.max(48, ...upTicks.map((tick) => 12 + 7 * spell(up, tick).length));
    [this.right, this.top, this.bottom] = [width - 20, 10, height - 36];
    const scale = ([lo, hi], from, to) => (value) =>
      Math.round(100 * (from + ((value / 2 - lo / 2) / (hi / 2 - lo / 2)) * (to - from))) / 100;
    this.x = scale(across.domain, this.left, this.right);
    this.y = up && scale(up.domain, this.bottom, this.top);
    this.root = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
    for (const tick of upTicks) {
      const y = this.y(tick);
      this.add("line", { class: "grid", x1: this.left, x2: this.right, y1: y, y2: y });
      this.add("text", { x: this.left - 6, y: y + 4, "text-anchor": "end" }, spell(up, tick));
    }
    for (const tick of ticksIn(across.domain, Math.round(width / 90), across.whole)) {
      const x = this.x(tick);
      this.add("line", { class: "axis", x1: x, x2: x, y1: this.bottom, y2: this.bottom + 4 });
      this.add("text", { x, y: this.bottom + 17, "text-anchor": "middle" }, spell(across, tick));
    }
    this.add("line", { class: "axis", x1: this.left, x2: this.right, y1: this.bottom, y2: this.bottom });
    this.add("text", { x: (this.left + this.right) / 2, y: height - 4, "text-anchor": "middle" }, across.name);
  }

  add(tag, attributes, ...children) {
    return this.root.appendChild(svg(tag, attributes, ...children));
  }

  box(x0, x1, y0, y1, colour, attributes = {}) {
    const size = { width: Math.max(x1 - x0, 0.75), height: Math.abs(y1 - y0) };
    return this.add("rect", { x: x0, y: Math.min(y0, y1), ...size, fill: colour, ...attributes });
  }

  sayIfEmpty(values, text) {
    if (values.length > 0) return;
    this.add("text", { class: "name", x: (this.left + this.right) / 2, y: this.bottom / 3, "text-anchor": "middle" }, text);
  }

  /** Says `describe(i)` of whichever of `xs` is nearest to the pointer. */
  follow(xs, describe) {
    const cursor = this.add("line", { class: "cursor", y1: this.top, y2: this.bottom, visibility: "hidden" });
    this.root.addEventListener("pointerleave", () => cursor.setAttribute("visibility", "hidden"));
    return withTip(this.root, (event) => {
      const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.root.getScreenCTM().inverse());
      const distance = (i) => Math.abs(this.x(xs[i]) - at.x);
      const nearest = xs.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0);
      fill(cursor, { x1: this.x(xs[nearest]), x2: this.x(xs[nearest]), visibility: "visible" }, []);
      return describe(nearest);
    });
  }
}

function figure(title, remark, ...content) {
  const caption = html("figcaption", {}, title, remark && html("span", { class: "faint" }, remark));
  return html("figure", {}, caption, content);
}

function legend(entries) {
  const keys = entries.map(([name, colour]) => html("span", {}, html("i", { style: `background:${colour}` }), name));
  return html("div", { class: "legend" }, keys);
}

/** The stretches of positions for which `has` holds. */
function stretches(count, has) {
  const all = [[]];
  for (let i = 0; i < count; ++i) has(i) ? all.at(-1).push(i) : all.push([]);
  return all.filter((stretch) => stretch.length > 0);
}

/** `lines` are {values, steps?, held?}, and `bands` {lo, hi, opacity}. `marks` are steps, unless `across` names another axis. */
function lineChart({ label, steps, domain, lines, bands = [], marks = [], fromZero, format, describe, across, span = [] }) {
  const values = [span, ...lines.map((line) => line.values), ...bands.flatMap((band) => [band.lo, band.hi])].flat();
  const [lo, hi] = extent(fromZero ? [0, ...values] : values);
  const room = hi / 20 - lo / 20;
  const up = { domain: [lo === 0 ? 0 : Math.max(lo - room, -Number.MAX_VALUE), Math.min(hi + room, Number.MAX_VALUE)], format };
  const plot = new Plot(label, { domain, whole: across == null, name: across ?? "step" }, up);
  plot.sayIfEmpty(values.filter(isNumber), "No finite values");
  const point = (x, y) => `${plot.x(x)},${plot.y(y)}`;
  for (const band of bands)
    for (const own of stretches(steps.length, (i) => isNumber(band.lo[i]) && isNumber(band.hi[i]))) {
      const edge = (side) => own.map((i) => point(steps[i], side[i]));
      const points = [...edge(band.hi), ...edge(band.lo).reverse()].join(" ");
      const outline = own.length === 1 ? { stroke: colours[0], "stroke-width": 8 } : {};
      plot.add("polygon", { points, fill: colours[0], opacity: band.opacity, ...outline });
    }
  for (const step of marks)
    plot.add("line", { class: "mark", x1: plot.x(step), x2: plot.x(step), y1: plot.top, y2: plot.bottom });
  lines.forEach((line, n) => {
    const [xs, ys, colour] = [line.steps ?? steps, line.values, colourOfLine(n)];
    for (const own of stretches(xs.length, (i) => isNumber(ys[i]))) {
      const points = own.map((i, k) => (line.held && k > 0 ? `${point(xs[i], ys[i - 1])} ` : "") + point(xs[i], ys[i]));
      plot.add("polyline", { class: "line", points: points.join(" "), stroke: colour });
      if (own.length === 1 || (xs.length <= 30 && !line.held))
        for (const i of own) plot.add("circle", { cx: plot.x(xs[i]), cy: plot.y(ys[i]), r: 2.5, fill: colour });
    }
  });
  return plot.follow(steps, describe);
}

/** `bars` are {lo, hi, value}. */
function barChart({ label, across, bars, top, logarithmic, format, describe, size }) {
  const height = logarithmic ? (value) => Math.log10(1 + Math.max(value, 0)) : (value) => value;
  const up = { domain: extent([0, 1.05 * height(top), ...bars.map((bar) => height(bar.value))]), format };
  if (logarithmic) {
    const powers = Array.from({ length: Math.max(Math.floor(Math.log10(top)) + 1, 0) }, (_, n) => 10 ** n);
    up.ticks = powers.filter((_, n) => n % Math.ceil(powers.length / 6) === 0).map(height);
    up.format = (tick) => number(10 ** tick - 1, 3);
  }
  const plot = new Plot(label, across, up, size);
  plot.sayIfEmpty(bars.filter((bar) => bar.value), "Nothing is in its bins");
  for (const bar of bars) {
    const [x0, x1] = [plot.x(bar.lo), plot.x(bar.hi)];
    const gap = x1 - x0 > 4 ? Math.max(0.5, bars.length <= 16 ? (x1 - x0) / 12 : 0) : 0;
    plot.box(x0 + gap, x1 - gap, plot.y(0), plot.y(height(bar.value ?? 0)), colours[0], { class: "bar" });
  }
  return bars.length > 0 ? plot.follow(bars.map((bar) => bar.lo / 2 + bar.hi / 2), describe) : plot.root;
}

/** `columns` are {step, bars}: each is drawn upright, darker where its bars are higher. */
function heatMap({ label, columns, domain, describe }) {
  const steps = columns.map((column) => column.step);
  const edge = (i) => (steps[Math.max(i - 1, 0)] + steps[Math.min(i, steps.length - 1)]) / 2;
  const across = { domain: [edge(0), edge(steps.length)], whole: true, name: "step" };
  const plot = new Plot(label, across, { domain });
  const shades = Array.from({ length: 24 }, () => []);
  columns.forEach((column, i) => {
    const top = Math.max(...column.bars.map((bar) => bar.value));
    for (const bar of column.bars.filter((each) => each.value > 0))
      shades[Math.ceil(Math.sqrt(bar.value / top) * shades.length) - 1].push(
        `M${plot.x(edge(i))} ${plot.y(bar.lo)}H${plot.x(edge(i + 1))}V${plot.y(bar.hi)}H${plot.x(edge(i))}Z`,
      );
  });
  shades.forEach((cells, n) =>
    plot.add("path", { d: cells.join(""), fill: colours[0], opacity: (n + 1) / shades.length, "shape-rendering": "crispEdges" }),
  );
  return plot.follow(steps, describe);
}

/** A grid's cells, darker where they are higher in `domain`. Its first axis is across; cells with no value are left blank. */
function gridMap({ label, axes, coordinates, values, domain, describe }) {
  const [xs, ys] = coordinates;
  // Cells are drawn evenly, so that logarithmic bins show as they were made.
  const axis = (places, name) => ({ domain: [-0.5, places.length - 0.5], whole: true, name, format: (i) => number(places[i], 3) });
  const plot = new Plot(label, axis(xs, `${axes[0]} across, ${axes[1]} up`), axis(ys), { height: 300 });
  const shades = Array.from({ length: 32 }, () => []);
  values.forEach((value, cell) => {
    if (!isNumber(value)) return;
    const [i, j] = [Math.floor(cell / ys.length), cell % ys.length];
    const share = (value / 2 - domain[0] / 2) / (domain[1] / 2 - domain[0] / 2);
    const [x0, x1] = [plot.x(i - 0.5), plot.x(i + 0.5)];
    shades[Math.round(share * (shades.length - 1))].push(`M${x0} ${plot.y(j - 0.5)}H${x1}V${plot.y(j + 0.5)}H${x0}Z`);
  });
  shades.forEach((cells, n) =>
    plot.add("path", { d: cells.join(""), fill: colours[0], opacity: (n + 1) / shades.length, "shape-rendering": "crispEdges" }),
  );
  plot.sayIfEmpty(values.filter(isNumber), "No finite values");
  return withTip(plot.root, (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.root.getScreenCTM().inverse());
    const i = Math.floor(((at.x - plot.left) / (plot.right - plot.left)) * xs.length);
    const j = Math.floor(((plot.bottom - at.y) / (plot.bottom - plot.top)) * ys.length);
    return i in xs && j in ys ? describe(i, j) : "";
  });
}

/** From blue at 0 to green at 1. */
const ramp = (share) => `hsl(${Math.round(228 - 98 * share)} 58% ${Math.round(46 - 4 * share)}%)`;

/** One line for each of `times`, which rise; the longest is on top, and fills the width. */
function tile(label, times, colour, describe) {
  const [count, longest] = [times.length, times.at(-1) || 1];
  const stairs = times.map((time, i) => `H${((100 * time) / longest).toFixed(2)}V${count - 1 - i}`);
  const attributes = { viewBox: `0 0 100 ${count}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  const root = svg("svg", attributes, svg("path", { d: `M0 ${count}${stairs.join("")}H0Z`, fill: colour, stroke: colour }));
  return withTip(root, (event) => {
    const { bottom, height } = root.getBoundingClientRect();
    return describe(Math.min(Math.max(Math.floor(((bottom - event.clientY) / height) * count), 0), count - 1));
  });
}

