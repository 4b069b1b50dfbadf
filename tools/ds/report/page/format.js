// Elements and numbers. A string only ever becomes a text node, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A heading that starts with ">" is of a column of numbers. */
function table(headings, rows, attributes = {}) {
  const style = (column) => (headings[column].startsWith(">") ? { class: "number" } : {});
  const head = headings.map((text, column) => html("th", style(column), text.replace(/^>/, "")));
  const body = rows.map((row) => html("tr", {}, row.map((cell, i) => html("td", style(i), cell))));
  const whole = html("table", attributes, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
  return html("div", { class: "scroll" }, whole);
}

/** Shows `describe(event)` beside the pointer. */
function withTip(element, describe) {
  const tip = document.getElementById("tip");
  element.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event);
    tip.hidden = !tip.textContent;
    tip.style.left = "0";
    const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24);
    const below = event.clientY + 16;
    tip.style.left = `${Math.max(left, 0)}px`;
    tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : below - tip.offsetHeight - 28}px`;
  });
  element.addEventListener("pointerleave", () => (tip.hidden = true));
  return element;
}

const isNumber = Number.isFinite;
const whole = (value) => Math.round(value).toLocaleString("en-US");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, pick) => items.reduce((total, item) => total + (pick(item) ?? 0), 0);

function number(value, digits = 6) {
  if (!isNumber(value)) return "–";
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  const isExtreme = size !== 0 && (size < 1e-4 || size >= 1e7);
  return isExtreme ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

function bytes(size) {
  if (!isNumber(size)) return "–";
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let unit = 0;
  for (; Math.abs(size) >= 999.5 && unit + 1 < units.length; ++unit) size /= 1000;
  return `${number(size, 3)} ${units[unit]}`;
}

function seconds(time) {
  if (!isNumber(time)) return "–";
  if (time >= 5400) return `${number(time / 3600, 3)} h`;
  if (time >= 120) return `${number(time / 60, 3)} min`;
  if (time >= 1 || time === 0) return `${number(time, 3)} s`;
  return time >= 1e-3 ? `${number(time * 1e3, 3)} ms` : `${number(time * 1e6, 3)} µs`;
}

/** Nearly all is not shown as all. */
function percent(share) {
  if (!isNumber(share)) return "–";
  const digits = share > 0.99 && share < 1 ? Math.min(2 - Math.floor(Math.log10(1 - share)), 9) - 1 : 3;
  return `${number(100 * share, Math.max(digits, 3))} %`;
}

function dateAndTime(unixMs) {
  return isNumber(unixMs) ? `${new Date(unixMs).toISOString().slice(0, 19).replace("T", " ")} UTC` : "–";
}

function range(first, last, noun) {
  return first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`;
}

