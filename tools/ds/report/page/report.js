// The page's sections, from the data that `ds report` put in it.

const data = JSON.parse(document.getElementById("data").textContent);
const note = (...text) => html("p", { class: "faint" }, text);
const section = (id, title, ...content) => html("section", { id }, html("h2", {}, title), content);
const middle = (point) => (point.first + point.last) / 2;
const stepsOf = (first, last) => (first < last ? [first, last] : [Math.max(first - 1, 0), last + 1]);

function runName(name) {
  const position = data.runs.findIndex((run) => run.name === name);
  return position < 0 ? "" : `run ${position + 1}`;
}

function startOf(run) {
  return Date.parse(run.name.replace(/^(....)(..)(..)T(..)(..)(..)-.*/, "$1-$2-$3T$4:$5:$6Z"));
}

// The top.

function headline() {
  const total = (key) => sum(data.services, (service) => service.total[key]);
  const streams = data.runs.flatMap((run) => run.status?.streams ?? []).filter((stream) => stream.blocked);
  const figures = [[whole(total("steps")), `steps stored, by ${plural(data.services.length, "service")}`]];
  if (total("input") > 0) {
    const change = total("saved") < 0 ? "added to" : "saved, of";
    figures.push([percent(Math.abs(total("saved")) / total("input")), `${change} the ${bytes(total("input"))} that services saw`]);
  } else if (total("seen") > 0) {
    figures.push([percent(total("kept") / total("seen")), `kept, of ${plural(total("seen"), "record")}`]);
  }
  figures.push([bytes(total("stored")), "stored"]);
  if (streams.length > 0) {
    const time = sum(streams, (stream) => stream.blocked.mean_seconds * stream.blocks);
    figures.push([seconds(time / sum(streams, (stream) => stream.blocks)), "for a rank to write a step, on average"]);
  }
  const cards = figures.map(([value, meaning]) => html("div", {}, html("b", {}, value), html("span", {}, meaning)));
  return html("div", { class: "headline" }, cards);
}

function warnings() {
  const texts = [...data.problems];
  if (data.problemsInAll > texts.length) texts.push(`${plural(data.problemsInAll - texts.length, "more file")} could not be read.`);
  if (data.isBeingWritten) texts.unshift("The folder was still being written when this page was made.");
  for (const service of data.services)
    if (service.incomplete > 0) texts.push(`${service.name}: a rank is missing from ${plural(service.incomplete, "step file")}.`);
  for (const run of data.runs)
    if (run.unstored > 0) texts.push(`In ${runName(run.name)}, ${plural(run.unstored, "step")} could not be stored whole.`);
  return texts.map((text) => html("p", { class: "warning" }, text));
}

function savings() {
  const rows = data.services.map(({ name, total }, n) => {
    const share = total.input > 0 ? 1 - total.saved / total.input : total.kept / total.seen;
    const meter = html("div", { class: "meter" }, html("div", { style: `width:${100 * Math.min(share || 0, 1)}%` }));
    return [
      html("a", { href: `#service-${n}` }, name),
      whole(total.steps), whole(total.seen), whole(total.kept), percent(total.kept / total.seen),
      bytes(total.input), bytes(total.stored), percent(total.saved / total.input), meter,
    ];
  });
  const headings = ["service", ">steps", ">records seen", ">kept", ">share kept", ">input", ">stored", ">saved", "what is left"];
  const isUnmeasured = data.services.some((service) => service.spans.some((span) => !span.run));
  return section("saved", "Data saved", table(headings, rows),
    isUnmeasured && note("Only a job records the size of its input. For other steps, stored is the size of their files."));
}

// The timeline.

const places = {
  tap: ["in the tap", colours[0]], stager: ["in the stager", colours[1]], split: ["split", colours[3]],
  offline: ["offline", colours[2]], mixed: ["several, or not recorded", colours[4]],
};
const placeOf = (span) => (Object.hasOwn(places, span.placement.split(":")[0]) ? span.placement.split(":")[0] : "mixed");

function describeEntry(entry) {
  if (entry.service != null) return `${entry.service}: ${entry.text || `version ${entry.version}`}\n${entry.cause}`;
  return entry.event ? `${entry.event}, ${entry.text}` : entry.text;
}

function drawLane(plot, service, top, gap) {
  const letters = [...service.name];
  const name = letters.length > 16 ? `${letters.slice(0, 15).join("")}…` : service.name;
  plot.add("text", { class: "name", x: plot.left - 10, y: top + 16, "text-anchor": "end" }, name);
  plot.add("line", { class: "grid", x1: plot.left, x2: plot.right, y1: top + 12, y2: top + 12 });
  for (const span of service.spans) {
    const [x0, x1] = [plot.x(span.first), plot.x(span.last + gap) - 1];
    const version = `v${span.version}${span.lastVersion === span.version ? "" : `–${span.lastVersion}`}`;
    const run = data.runs.length > 1 ? runName(span.run) : "";
    const label = [run, version, span.placement].filter(Boolean).join(" · ");
    const box = plot.box(x0, x1, top, top + 24, places[placeOf(span)][1], { class: "span", rx: 3, "aria-label": label });
    withTip(box, () => `${service.name}: ${label}\n${range(span.first, span.last, "step")}, ${whole(span.steps)} stored`);
    const fitting = [label, version].find((text) => 7 * text.length + 10 < x1 - x0);
    if (fitting) plot.add("text", { class: "inside", x: x0 + 6, y: top + 16 }, fitting);
  }
}

function lanes(entries) {
  const spans = data.services.flatMap((service) => service.spans);
  // A step is drawn as wide as the way to the next.
  const strides = spans.filter((span) => span.steps > 1).map((span) => (span.last - span.first) / (span.steps - 1));
  const gap = strides.length > 0 ? strides.reduce((a, b) => Math.min(a, b)) : 1;
  const domain = extent(spans.flatMap((span) => [span.first, span.last + gap]));
  const size = { width: 1072, height: 42 * data.services.length + 56, left: 140 };
  const plot = new Plot("Versions and placement by step", { domain, whole: true, name: "step" }, null, size);
  const tops = new Map(data.services.map((service, n) => [service.name, 24 + 42 * n]));
  for (const service of data.services) drawLane(plot, service, tops.get(service.name), gap);
  for (const entry of entries) {
    const isChange = entry.service != null;
    if (isChange ? !tops.has(entry.service) : !entry.event || entry.step < 0) continue;
    const step = entry.step < 0 ? entry.firstStep : entry.step + (isChange ? gap : 0);
    const x = plot.x(Math.min(Math.max(step ?? 0, domain[0]), domain[1]));
    const d = isChange ? `M${x} ${tops.get(entry.service) - 1}l-5 -8h10z` : `M${x} 2l5 5l-5 5l-5 -5z`;
    withTip(plot.add("path", { d, fill: isChange ? "var(--ink)" : colours[2] }), () => describeEntry(entry));
  }
  plot.root.classList.add("wide");
  const key = legend([...new Set(spans.map(placeOf))].map((place) => places[place]));
  if (entries.some((entry) => entry.service != null)) key.append(html("span", {}, "▼ a change"));
  if (entries.some((entry) => entry.event && entry.step >= 0)) key.append(html("span", {}, "◆ an event"));
  return html("figure", {}, html("div", { style: "overflow-x:auto" }, plot.root), key);
}

function timeline() {
  const spans = data.services.flatMap((service) => service.spans);
  const entries = data.runs.flatMap((run) => {
    const [firstStep] = extent([...spans.filter((span) => span.run === run.name).map((span) => span.first), 2 ** 53]);
    return run.entries.map((entry) => ({ ...entry, run, firstStep }));
  });
  const rows = entries.map((entry) => {
    const when = seconds(Math.max(entry.time - startOf(entry.run), 0) / 1000);
    const isChange = entry.service != null;
    return [
      data.runs.length > 1 ? `${runName(entry.run.name)}, ${when}` : when,
      entry.step >= 0 ? `${isChange ? "after " : ""}${entry.step}` : isChange ? "from the start" : "",
      ...(isChange ? [`${entry.service} v${entry.version}`, entry.text, entry.cause]
        : entry.event ? ["", `event ${entry.event}`, entry.text] : ["", entry.text, ""]),
    ];
  });
  const leftOut = sum(data.runs, (run) => run.entriesInAll) - rows.length;
  return section("timeline", "Versions and moves", lanes(entries),
    rows.length > 0 ? table([">time", ">step", "service", "what", "why"], rows) : note("No changes or events were recorded."),
    leftOut > 0 && note(`${whole(leftOut)} more, from the middle of a run, are left out.`));
}

// A service.

function titleOf(series, service) {
  const isAlone = new Set(service.sources.map((source) => source.operator)).size === 1;
  return `${isAlone ? "" : `${series.operator}.`}${series.name}${series.element == null ? "" : `[${series.element}]`}`;
}

function volumeCharts({ points }, common) {
  const steps = points.map(middle);
  const chart = (label, pick, format, more) => {
    const values = points.map(pick);
    const describe = (i) => `${range(points[i].first, points[i].last, "step")}\n${format(values[i])} ${more(points[i])}`;
    const remark = points[0].steps > 1 && `means of ${points[0].steps} steps`;
    return figure(label, remark, lineChart({ ...common, label, steps, lines: [{ values }], fromZero: true, format, describe }));
  };
  return [
    points.some((point) => point.seen > 0) &&
      chart("Share kept", (point) => point.kept / point.seen, percent, (point) => `kept: ${whole(point.kept)} of ${whole(point.seen)}`),
    chart("Stored for each step", (point) => point.stored / point.steps, bytes, () => "stored"),
  ];
}

function momentsChart(series, label, common) {
  const { steps, mean, min, max, count } = series;
  const deviation = series.variance.map((variance) => (isNumber(variance) ? Math.sqrt(variance) : NaN));
  const side = (sign) => mean.map((value, i) => (isNumber(value) ? Math.min(Math.max(value + sign * deviation[i], min[i] ?? -Infinity), max[i] ?? Infinity) : NaN));
  const bands = [{ lo: min, hi: max, opacity: 0.1 }, { lo: side(-1), hi: side(1), opacity: 0.22 }];
  const describe = (i) =>
    `step ${steps[i]}\nmean ${number(mean[i])}, σ ${number(deviation[i])}\nmin ${number(min[i])}, max ${number(max[i])}\ncount ${number(count[i], 15)}`;
  const draw = (shown) => lineChart({ ...common, label, steps, lines: [{ values: mean }], bands: shown, describe });
  const holder = html("div", {}, draw(bands));
  const spread = html("input", { type: "checkbox", checked: "" });
  spread.addEventListener("change", () => holder.replaceChildren(draw(spread.checked ? bands : [])));
  return figure(label, "mean", holder, html("div", { class: "controls" }, html("label", {}, spread, " with ± σ, and min to max")));
}

function barsOf(frame) {
  if (!isNumber(frame.lo) || !(frame.hi > frame.lo)) return [];
  const edge = (i) => frame.lo + ((frame.hi - frame.lo) * Math.min(i * frame.joined, frame.bins)) / frame.bins;
  return frame.counts.map((value, i) => ({ lo: edge(i), hi: edge(i + 1), value }));
}

function histogramCharts({ frames }, label) {
  const columns = frames.map((frame) => ({ step: frame.step, bars: barsOf(frame) }));
  const domain = extent(columns.flatMap(({ bars }) => [bars[0]?.lo, bars.at(-1)?.hi]));
  const top = extent([0, ...frames.flatMap((frame) => frame.counts)])[1];
  const slider = html("input", { type: "range", min: 0, max: frames.length - 1, value: frames.length - 1, "aria-label": "step" });
  const [scale, holder, shown] = [html("input", { type: "checkbox" }), html("div"), html("output")];
  const outside = (frame) => `${number(frame.under, 15)} under, ${number(frame.over, 15)} over`;
  const draw = () => {
    const [frame, { bars }] = [frames[slider.value], columns[slider.value]];
    const describe = (i) => `${number(bars[i].lo)} to ${number(bars[i].hi)}\ncount ${number(bars[i].value, 15)}`;
    holder.replaceChildren(barChart({ label, across: { domain, name: outside(frame) }, bars, top, logarithmic: scale.checked, describe }));
    shown.textContent = `step ${frame.step}`;
  };
  for (const control of [slider, scale]) control.addEventListener("input", draw);
  draw();
  const controls = html("div", { class: "controls" }, shown, frames.length > 1 && slider, html("label", {}, scale, " log"));
  const joined = frames.at(-1).joined;
  const describe = (i) => `step ${frames[i].step}\n${outside(frames[i])}`;
  return [
    figure(label, joined > 1 ? `histogram, ${joined} bins to a bar` : "histogram", holder, controls),
    frames.length > 1 && columns.some(({ bars }) => bars.some((bar) => bar.value > 0)) &&
      figure(label, "over time; darkest at each step's peak", heatMap({ label: `${label} over time`, columns, domain, describe })),
  ];
}

/** Shows `draw(frame)`, at first of the last of `frames`. */
function framesFigure(title, remark, frames, draw) {
  const slider = html("input", { type: "range", min: 0, max: frames.length - 1, value: frames.length - 1, "aria-label": "step" });
  const [holder, shown] = [html("div"), html("output")];
  const show = () => {
    holder.replaceChildren(draw(frames[slider.value]));
    shown.textContent = `step ${frames[slider.value].step}`;
  };
  slider.addEventListener("input", show);
  show();
  const averaged = frames.some((frame) => frame.averaged) ? ", in means of neighbouring cells" : "";
  return figure(title, remark + averaged, holder, html("div", { class: "controls" }, shown, frames.length > 1 && slider));
}

function profileChart({ name, frames }) {
  const span = extent(frames.flatMap((frame) => frame.values));
  return framesFigure(name, "profile", frames, ({ axes, coordinates: [places], values }) => {
    const across = axes[0] || "position";
    const steps = places.filter(isNumber);
    const shown = values.filter((_, i) => isNumber(places[i]));
    const describe = (i) => `${across} ${number(steps[i])}\n${name} ${number(shown[i])}`;
    return lineChart({ label: name, across, steps, domain: extent(steps), lines: [{ values: shown }], span, describe });
  });
}

function mapChart({ name, frames }) {
  const domain = extent(frames.flatMap((frame) => frame.values));
  return framesFigure(name, `from ${number(domain[0], 4)} (light) to ${number(domain[1], 4)} (dark)`, frames, (frame) => {
    const axes = frame.axes.map((axis, d) => axis || `axis ${d}`);
    const [xs, ys] = frame.coordinates;
    const describe = (i, j) => `${axes[0]} ${number(xs[i])}, ${axes[1]} ${number(ys[j])}\n${name} ${number(frame.values[i * ys.length + j])}`;
    return gridMap({ ...frame, label: name, axes, domain, describe });
  });
}

function traceChart({ name, steps, times, lines }, common) {
  const byTime = times.every((time, i) => isNumber(time) && (i === 0 || time > times[i - 1]));
  const axis = byTime ? { steps: times, domain: extent(times), across: "time" } : { ...common, steps };
  const names = lines.map((_, n) => (lines.length > 1 ? `[${n}]` : name));
  const describe = (i) =>
    [`step ${steps[i]}${byTime ? `, time ${number(times[i])}` : ""}`, ...lines.map((values, n) => `${names[n]} ${number(values[i])}`)].join("\n");
  const chart = lineChart({ ...axis, label: name, lines: lines.map((values) => ({ values })), describe });
  return figure(name, `against ${byTime ? "time" : "step"}`, chart, lines.length > 1 && legend(names.map((each, n) => [each, colourOfLine(n)])));
}

/** Each param, with a series for each of its elements. */
function paramsOf(service) {
  const params = new Map();
  for (const series of service.params) {
    const title = titleOf({ ...series, element: null }, service);
    params.set(title, [...(params.get(title) ?? []), series]);
  }
  return [...params].map(([title, elements]) => {
    const at = (step) => elements.map(({ steps, values }) => number(values[steps.findLastIndex((each) => each <= step)], 15));
    const spell = (step) => `${title} = ${elements[0].element == null ? at(step)[0] : `[${at(step).join(", ")}]`}`;
    return { title, elements, spell, changes: elements.some(({ values }) => new Set(values).size > 1) };
  });
}

function paramChart({ title, elements, spell }, common) {
  const steps = [...new Set(elements.flatMap((series) => series.steps))];
  const lines = elements.map(({ steps, values }) => ({ steps, values, held: true }));
  const chart = lineChart({ ...common, label: title, steps, lines, describe: (i) => `step ${steps[i]}\n${spell(steps[i])}` });
  const key = elements.map((series, n) => [`[${series.element}]`, colourOfLine(n)]);
  return figure(title, "param", chart, elements.length > 1 && legend(key));
}

function serviceSection(service, n) {
  const { total, spans } = service;
  const marks = spans.filter((span, i) => i > 0 && (span.version !== spans[i - 1].version || span.run !== spans[i - 1].run));
  const common = { domain: stepsOf(total.first, total.last), marks: marks.slice(0, 40).map((span) => span.first) };
  const params = paramsOf(service);
  const fixed = params.filter((param) => !param.changes);
  const sources = service.sources.map((source) =>
    html("details", {},
      html("summary", {}, "The operator ", html("code", {}, source.operator), html("span", { class: "faint" }, ` in version ${source.version}, as of step ${source.step}`)),
      html("pre", {}, source.text), source.cut && note("The rest is in the step file.")));
  return section(`service-${n}`, service.name,
    note(`${whole(total.steps)} stored, of ${range(total.first, total.last, "step")}.`,
      service.files < total.steps && ` The folder now holds ${plural(service.files, "file")}.`,
      service.sampled < service.files && ` Values are drawn from ${whole(service.sampled)} of the files, evenly spaced.`,
      marks.length > 0 && " Dashed lines mark a new version or run."),
    fixed.length > 0 && html("p", {}, html("code", {}, fixed.map((param) => param.spell(Infinity)).join(", "))),
    html("div", { class: "charts" },
      service.traces.map((trace) => traceChart(trace, common)),
      service.profiles.map(profileChart),
      service.maps.map(mapChart),
      volumeCharts(service, common),
      service.histograms.map((series) => histogramCharts(series, titleOf(series, service))),
      service.moments.map((series) => momentsChart(series, titleOf(series, service), common)),
      params.filter((param) => param.changes).map((param) => paramChart(param, common))),
    service.unshown.length > 0 && note(`There is no room here for all of ${service.unshown.join(", ")}.`),
    sources);
}

// Write times.

const throughputOf = (line) => line.input_bytes / Math.max(line.blocked_seconds.at(-1), 1e-6);

function tilesOf(stream, run, colourOf) {
  const totals = run.status?.streams?.find((each) => each.name === stream.name);
  const tiles = stream.tiles.map((line) => {
    const [times, rate] = [line.blocked_seconds, throughputOf(line)];
    const describe = (i) => `step ${line.step}\nrank ${line.by_time[i]}: ${seconds(times[i])}\nslowest: rank ${line.by_time.at(-1)}`;
    const shape = tile(`Write times in step ${line.step}`, times, colourOf(rate), describe);
    return html("div", { class: "tile" }, `step ${line.step}`, shape, html("b", {}, `${bytes(rate)}/s`), seconds(times.at(-1)));
  });
  const slowest = (totals?.slowest_ranks ?? []).map((each) => `${each.rank} (${seconds(each.mean_seconds)})`);
  return [
    html("p", {}, "The stream ", html("code", {}, stream.name),
      totals?.blocked && [
        `: ${whole(tiles.length)} of ${plural(totals.outputs, "output")}. A rank took ${seconds(totals.blocked.mean_seconds)} for each`,
        isNumber(totals.blocked.share) && `, which is ${percent(totals.blocked.share)} of its time`,
        `. The slowest ranks were ${slowest.join(", ")}.`]),
    html("div", { class: "tiles" }, tiles),
  ];
}

function rankChart({ bars }) {
  const label = "Mean write time, by rank";
  const across = { domain: [bars[0].first - 0.5, bars.at(-1).last + 0.5], whole: true, name: "rank" };
  const chart = barChart({
    label, across, top: 0, format: seconds, size: { width: 1072, height: 190 },
    bars: bars.map((bar) => ({ lo: bar.first - 0.5, hi: bar.last + 0.5, value: bar.seconds })),
    describe: (i) => `rank ${bars[i].rank}: ${seconds(bars[i].seconds)}`,
  });
  chart.classList.add("wide");
  const joined = bars[0].last - bars[0].first + 1;
  return figure(label, joined > 1 && `the slowest of each ${joined}`, html("div", { style: "overflow-x:auto" }, chart));
}

function writeTimes() {
  const runs = data.runs.filter((run) => run.streams.length > 0 || run.bars.length > 0);
  if (runs.length === 0) return section("ranks", "Write time by rank", note("No job has recorded write times in this folder."));
  const rates = runs.flatMap((run) => run.streams.flatMap((stream) => stream.tiles.map(throughputOf)));
  const [lo, hi] = extent(rates);
  const colourOf = (rate) => ramp(Math.log((rate + 1) / (lo + 1)) / Math.log((hi + 1) / (lo + 1)));
  const scale = html("i", { class: "ramp", style: `background:linear-gradient(to right,${[0, 0.25, 0.5, 0.75, 1].map(ramp)})` });
  return section("ranks", "Write time by rank",
    rates.length > 0 && [
      note("A tile is one step. Each rank is a line as long as its write took, with the slowest on top, so the blank part is time spent ",
        "waiting for that rank. The colour is the throughput: all ranks' data over the slowest rank's time. Both are under the tile."),
      html("div", { class: "legend" }, html("span", {}, `${bytes(lo)}/s`, scale, `${bytes(hi)}/s, on a log scale`))],
    data.runs.some((run) => !run.inFull) && note("Only the latest runs are shown."),
    runs.map((run) => [
      data.runs.length > 1 && html("h3", {}, runName(run.name).replace("r", "R")),
      run.streams.map((stream) => tilesOf(stream, run, colourOf)),
      run.bars.length > 0 && rankChart(run)]));
}

function runsSection() {
  const rows = data.runs.map((run) => [
    runName(run.name), dateAndTime(startOf(run)),
    `${run.status && run.status.state !== "ended" ? "over " : ""}${seconds(run.status?.seconds)}`,
    run.ranks > 0 ? whole(run.ranks) : "–", whole(run.entriesInAll), html("code", {}, run.name),
  ]);
  return section("runs", "Runs", table(["run", "began", ">lasted", ">ranks", ">changes and events", "name"], rows));
}

function page() {
  const hasSteps = data.services.length > 0;
  const sections = [hasSteps && [savings(), timeline(), data.services.map(serviceSection)], writeTimes(), data.runs.length > 0 && runsSection()]
    .flat(2).filter(Boolean);
  const links = sections.map((each) => html("a", { href: `#${each.id}` }, each.firstChild.textContent));
  return [
    html("div", { class: "kicker" }, "Data Services report"),
    html("h1", {}, data.folder),
    note(`Made on ${dateAndTime(data.time)}`, data.runs.length > 0 && `, from ${plural(data.runs.length, "run")}`, "."),
    warnings(),
    hasSteps ? headline() : html("p", {}, "No steps have been stored in this folder."),
    html("nav", {}, links),
    sections,
  ];
}

document.title = `${data.folder} · Data Services report`;
fill(document.getElementById("report"), {}, page());
