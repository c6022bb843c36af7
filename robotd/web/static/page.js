// What both pages need. Text reaches the document only as text nodes, never as markup.
"use strict";

const isNarrow = innerWidth < 600;
const byId = (id) => document.getElementById(id);

/** element("td.number", {title: "…"}, "text", child) */
function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.classList.add(...classes);
  made.append(...children);
  return made;
}

/** Leaves an unchanged text alone, so that a selection in it survives. */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** A long name breaks between its keys before it breaks within one. */
function setName(node, name) {
  if (node.textContent !== name)
    node.replaceChildren(...name.split(/(?=\[)|(?<=,)/).flatMap((part) => [part, element("wbr")]));
  return node;
}

/** A message's `commands` are set as code. */
function setMessage(node, text) {
  if (node.dataset.message === text) return node;
  node.dataset.message = text;
  node.replaceChildren(...text.split(/`([^`]*)`/).map((part, odd) => (odd % 2 ? element("code", {}, part) : part)));
  return node;
}

function bytesOf(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes.buffer;
}

const NOTHING = "–";
const withMinus = (text) => text.replaceAll("-", "−");
const listed = (...parts) => parts.filter(Boolean).join(" · ");
const count = (value) => value.toLocaleString("en-US");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

function figure(value, digits = 3) {
  if (!Number.isFinite(value)) return NOTHING;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e6)) {
    return withMinus(String(Number(value.toPrecision(digits)).toExponential()).replace("+", ""));
  }
  return withMinus(String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits))));
}

function percent(share) {
  if (!Number.isFinite(share)) return NOTHING;
  return share < -9.99 ? "< −999%" : `${figure(Math.round(100 * share))}%`;
}

const score = (share) => (Number.isFinite(share) ? percent(share) : "untested");
const EXPLAINED = "The share of the true return's variance that it explains: 100% is perfect, 0% a constant's";

function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const knownColors = new Map();
darkScheme.addEventListener("change", () => knownColors.clear());

/** A colour of the style sheet, for a canvas. */
function color(name) {
  if (!knownColors.has(name)) {
    knownColors.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  }
  return knownColors.get(name);
}

const nthColor = (number) => `series-${number % 8}`;

/** Calls `draw(pen, width, height)` in CSS pixels: on request, at most once a frame, and only when in view. */
class Surface {
  constructor(canvas, draw) {
    Object.assign(this, { canvas, draw, inView: false, pending: false });
    this.request = this.request.bind(this);
    this.observers = [
      new ResizeObserver(this.request),
      new IntersectionObserver(
        (entries) => {
          this.inView = entries.at(-1).isIntersecting;
          this.request();
        },
        { rootMargin: "200px" },
      ),
    ];
    for (const observer of this.observers) observer.observe(canvas);
    this.closing = new AbortController();
    darkScheme.addEventListener("change", this.request, { signal: this.closing.signal });
    addEventListener("beforeprint", () => this.paint(), { signal: this.closing.signal });
  }

  request() {
    if (this.pending || !this.inView) return;
    this.pending = true;
    requestAnimationFrame(() => this.paint());
  }

  paint() {
    this.pending = false;
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!width) return;
    const pixels = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.lineJoin = "round";
    this.draw(pen, width, height);
  }

  close() {
    for (const observer of this.observers) observer.disconnect();
    this.closing.abort();
  }
}

/** Fills `row` with a tile for each {label, value, detail, mood}. */
function showTiles(row, tiles) {
  tiles.forEach(({ label, value, detail, mood = "" }, place) => {
    const tile =
      row.children[place] ??
      row.appendChild(element("div", {}, element("h2"), element("strong"), element("p")));
    tile.className = `tile ${mood}`;
    [label, value, detail].forEach((text, part) => setMessage(tile.children[part], text));
  });
}

const OFF_POLICY = "off-policy: a return shows only where the robot kept to π";

/** The three lines of a demon's plot, each {values, start, step}. */
function demonSeries(prediction, trueReturn, signals) {
  return [
    { ...prediction, label: "prediction", color: "prediction", width: 1.75 },
    ...(trueReturn ? [{ ...trueReturn, label: "true return", color: "return", width: 1.5 }] : []),
    ...Object.entries(signals).map(([label, line], place) => ({
      ...line,
      label,
      color: place ? "second-signal" : "signal",
      shape: "area",
      rightAxis: true,
    })),
  ];
}
