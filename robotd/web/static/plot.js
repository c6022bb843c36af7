// A plot on a canvas, with a legend that reads out the values under the cursor.
//
// A series is {label, color, values, start, step}: value i lies at x = start + i * step, and NaN is a gap.
// The first is drawn on top. Optional: shape ("area", "bars", or "strip" with `names`), width, rightAxis,
// spread (half a band's height).
"use strict";

const MARGIN = { left: 44, right: 38, top: 8, bottom: 20 };
// The right axis has a scale of its own only if sharing one would flatten the left's lines, or its own.
const SHARED_SCALE_RATIO = 3;

class Plot {
  /** Options: size (a class), holds (values that the y axis spans), limits, format, latest, bare. */
  constructor(axis, options = {}) {
    Object.assign(this, { axis, options, series: [], rules: [], marks: [], hidden: new Set() });
    this.legend = element("div.legend");
    this.canvas = element(`canvas.${options.size ?? "medium"}`, { role: "img" });
    this.node = element("div.plot", {}, this.legend, this.canvas);
    this.surface = new Surface(this.canvas, (...given) => this.draw(...given));
    axis.listeners.add(this.surface.request);
    this.followPointer();
  }

  /** `rules` are {y, label}; `marks` are places on the x axis. */
  set(series, { rules = [], marks = [] } = {}) {
    const labels = JSON.stringify(series.map((line) => [line.label, line.color]).concat(rules));
    Object.assign(this, { series, rules, marks });
    if (labels !== this.labels) this.buildLegend();
    this.labels = labels;
    this.readOut();
    this.surface.request();
    return this;
  }

  close() {
    this.axis.listeners.delete(this.surface.request);
    this.surface.close();
  }

  buildLegend() {
    this.outputs = this.series.map(() => element("span.value"));
    const keys = this.series.map((line, place) => {
      const swatch = element(`i.${line.shape ?? "line"}`);
      swatch.style.background = `var(--${line.color})`;
      const key = element(
        "button",
        { title: "Hide or show" },
        swatch,
        element("span.label", {}, line.label),
        this.outputs[place],
      );
      key.ariaPressed = !this.hidden.has(line.label);
      key.onclick = () => {
        if (!this.hidden.delete(line.label)) this.hidden.add(line.label);
        key.ariaPressed = !this.hidden.has(line.label);
        this.surface.request();
      };
      return key;
    });
    this.legend.replaceChildren(
      ...keys,
      ...this.rules.map((rule) => element("span.rule", {}, element("i"), rule.label)),
    );
    this.canvas.ariaLabel = `A plot of ${this.series.map((line) => line.label).join(", ")}`;
  }

  readOut() {
    const x = this.axis.cursor ?? (this.options.latest ? this.axis.range[1] : null);
    this.series.forEach((line, place) => {
      const value = x === null ? null : line.values[indexAt(line, x)];
      const format = line.names ? (code) => line.names[code] ?? NOTHING : (this.options.format ?? figure);
      setText(this.outputs[place], value === null ? "" : format(value));
    });
  }

  followPointer() {
    const { canvas, axis } = this;
    const xOf = (event) => {
      const share = (event.offsetX - MARGIN.left) / (canvas.clientWidth - MARGIN.left - MARGIN.right);
      return axis.range[0] + Math.min(Math.max(share, 0), 1) * (axis.range[1] - axis.range[0]);
    };
    let pressed = null;
    canvas.onpointerdown = (event) => {
      axis.update({ cursor: xOf(event) });
      // A finger slides the cursor, since it cannot hover.
      if (!axis.zoomable || event.pointerType === "touch" || event.button) return;
      pressed = { x: xOf(event), pixel: event.offsetX };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const dragged = pressed && Math.abs(event.offsetX - pressed.pixel) > 4;
      axis.update({ cursor: xOf(event), selection: dragged ? [pressed.x, xOf(event)] : null });
    };
    canvas.onpointerup = () => {
      const [from, to] = axis.selection ?? [];
      if (axis.selection) axis.show((from + to) / 2, Math.abs(to - from));
      pressed = null;
    };
    canvas.onpointerleave = canvas.onpointercancel = () => {
      pressed = null;
      axis.update({ cursor: null, selection: null });
    };
    canvas.ondblclick = () => axis.update({ zoomed: null });
  }

  draw(pen, width, height) {
    const { bare } = this.options;
    const box = {
      left: MARGIN.left,
      right: width - MARGIN.right,
      top: bare ? 0 : MARGIN.top,
      bottom: height - MARGIN.bottom,
    };
    const toX = linear(this.axis.range, [box.left, box.right]);
    const shown = this.series.filter((line) => !this.hidden.has(line.label));
    const scales = this.scales(shown, Math.max(2, (box.bottom - box.top) / 20));
    const toY = (line) => {
      const place = linear(scales[line.rightAxis ? 1 : 0].range, [box.bottom, box.top]);
      return (y) => Math.min(place(y), box.bottom); // What is below the limits runs along the floor.
    };
    this.drawXAxis(pen, box, toX);
    if (!bare) this.drawYAxes(pen, box, scales);

    pen.save();
    pen.beginPath();
    pen.rect(box.left, 0, box.right - box.left, box.bottom + 2);
    pen.clip();
    this.drawMarks(pen, box, toX);
    for (const line of shown.toReversed()) {
      const drawShape = line.shape === "strip" ? drawStrip : line.shape === "bars" ? drawBars : drawLine;
      pen.save();
      drawShape(pen, line, indicesWithin(line, this.axis.range), toX, toY(line), box);
      pen.restore();
    }
    pen.setLineDash([4, 4]);
    for (const { y } of this.rules) segment(pen, "muted", box.left, toY({})(y), box.right, toY({})(y));
    pen.restore();
    this.drawCursor(pen, box, toX, shown, toY);
    this.readOut();
  }

  scales(shown, intervals) {
    const { holds = [], limits = [-Infinity, Infinity] } = this.options;
    let [left, right] = [false, true].map((side) =>
      extent(
        shown.filter((line) => Boolean(line.rightAxis) === side),
        this.axis.range,
      ),
    );
    left = joined(left, ...[...holds, ...this.rules.map((rule) => rule.y)].map((y) => [y, y]));
    if (right[0] <= right[1]) right = joined(right, ...holds.map((y) => [y, y]));
    const both = joined(left, right);
    const size = ([low, high]) => Math.max(-low, high);
    const flattensLeft = left[1] > left[0] && (left[1] - left[0]) * SHARED_SCALE_RATIO < both[1] - both[0];
    const dwarfsRight = size(right) > 0 && size(right) * SHARED_SCALE_RATIO < size(left);
    if (right[0] <= right[1] && (flattensLeft || dwarfsRight)) {
      return [roundRange(left, intervals), roundRange(right, intervals)];
    }
    const scale = roundRange([Math.max(both[0], limits[0]), Math.min(both[1], limits[1])], intervals);
    return [scale, scale];
  }

  drawXAxis(pen, box, toX) {
    const { range, unit } = this.axis;
    const step = unit.step((range[1] - range[0]) / Math.max(3, (box.right - box.left) / 64));
    for (const x of ticksWithin(range, step)) {
      segment(pen, "grid", toX(x), this.options.bare ? box.bottom : box.top, toX(x), box.bottom + 3);
      write(pen, unit.label(x, step), toX(x), box.bottom + 12, "center");
    }
  }

  drawYAxes(pen, box, [left, right]) {
    const label = this.options.format ?? tickLabel;
    for (const y of ticksWithin(left.range, left.step)) {
      const at = linear(left.range, [box.bottom, box.top])(y);
      segment(pen, y ? "grid" : "border", box.left, at, box.right, at);
      write(pen, label(y, left.step), box.left - 6, at, "right");
    }
    const split = right !== left;
    this.series.forEach((line, place) =>
      this.legend.children[place].classList.toggle("right", split && !!line.rightAxis),
    );
    for (const y of split ? ticksWithin(right.range, right.step) : []) {
      write(pen, label(y, right.step), box.right + 6, linear(right.range, [box.bottom, box.top])(y), "left");
    }
  }

  drawMarks(pen, box, toX) {
    const [from, to] = this.axis.range;
    const within = this.marks.filter((x) => x >= from && x <= to);
    const crowded = within.length > (box.right - box.left) / 25;
    pen.globalAlpha = 0.5;
    for (const x of within) segment(pen, "bad", toX(x), 0, toX(x), crowded ? 5 : box.bottom);
    pen.globalAlpha = 1;
  }

  drawCursor(pen, box, toX, shown, toY) {
    const { cursor, selection, range, unit } = this.axis;
    if (selection) {
      pen.fillStyle = color("selected");
      pen.fillRect(toX(selection[0]), box.top, toX(selection[1]) - toX(selection[0]), box.bottom - box.top);
    }
    if (cursor === null || cursor < range[0] || cursor > range[1]) return;
    segment(pen, "muted", toX(cursor), box.top, toX(cursor), box.bottom);
    for (const line of shown.filter((each) => each.shape !== "strip")) {
      const index = indexAt(line, cursor);
      pen.beginPath();
      pen.arc(toX(line.start + index * line.step), toY(line)(line.values[index]), 3.5, 0, 2 * Math.PI);
      pen.fillStyle = color(line.color);
      pen.fill();
    }
    const text = unit.exact(cursor);
    const half = pen.measureText(text).width / 2 + 6;
    pen.beginPath();
    pen.roundRect(toX(cursor) - half, box.bottom + 3, 2 * half, 16, 4);
    pen.fillStyle = color("text");
    pen.fill();
    write(pen, text, toX(cursor), box.bottom + 12, "center", "card");
  }
}
