// Series as shapes on a canvas. plot.js says what a series is.
"use strict";

const linear =
  ([a, b], [c, d]) =>
  (value) =>
    c + ((value - a) / (b - a)) * (d - c);
const indexAt = (line, x) => Math.round((x - line.start) / line.step);
const joined = (...ranges) => [Math.min(...ranges.map((r) => r[0])), Math.max(...ranges.map((r) => r[1]))];

function indicesWithin(line, [from, to]) {
  return [Math.max(0, indexAt(line, from) - 1), Math.min(line.values.length, indexAt(line, to) + 2)];
}

function extent(series, range) {
  let [low, high] = [Infinity, -Infinity];
  for (const line of series) {
    const [first, end] = indicesWithin(line, range);
    for (let i = first; i < end; i++) {
      if (!Number.isFinite(line.values[i])) continue;
      const spread = line.spread?.[i] || 0;
      low = Math.min(low, line.values[i] - spread);
      high = Math.max(high, line.values[i] + spread);
    }
  }
  return [low, high];
}

function segment(pen, colorName, ...ends) {
  const [x1, y1, x2, y2] = ends.map((end) => Math.floor(end) + 0.5);
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.lineTo(x2, y2);
  pen.strokeStyle = color(colorName);
  pen.stroke();
}

function write(pen, text, x, y, align, colorName = "muted") {
  Object.assign(pen, { textAlign: align, textBaseline: "middle", fillStyle: color(colorName) });
  pen.fillText(text, x, y);
}

/** The runs without a gap, as [x, index] points. Of the values in one pixel, only the extremes are kept. */
function runsOf(line, [first, end], toX) {
  const { values, start, step } = line;
  const perPixel = Math.max(1, Math.floor(1 / (toX(start + step) - toX(start))));
  const runs = [[]];
  // Groups are fixed to the data, or a scrolling line would shimmer.
  const offset = (Math.round(start / step) + first) % perPixel;
  for (let group = first - offset; group < end; group += perPixel) {
    let [least, most] = [-1, -1];
    for (let i = Math.max(group, first); i < Math.min(group + perPixel, end); i++) {
      if (!Number.isFinite(values[i])) continue;
      if (least < 0 || values[i] < values[least]) least = i;
      if (most < 0 || values[i] > values[most]) most = i;
    }
    if (least >= 0) {
      for (const i of least === most ? [least] : [Math.min(least, most), Math.max(least, most)]) {
        runs.at(-1).push([toX(start + i * step), i]);
      }
    } else if (runs.at(-1).length) runs.push([]);
  }
  return runs.filter((run) => run.length);
}

function drawLine(pen, line, indices, toX, toY, box) {
  const { values, spread } = line;
  const [path, fill] = [new Path2D(), new Path2D()];
  const floor = Math.min(Math.max(toY(0), box.top), box.bottom);
  for (const run of runsOf(line, indices, toX)) {
    path.moveTo(run[0][0] - 0.01, toY(values[run[0][1]]));
    for (const [x, i] of run) path.lineTo(x, toY(values[i]));
    if (!spread && line.shape !== "area") continue;
    fill.moveTo(run[0][0], toY(values[run[0][1]]));
    for (const [x, i] of run) fill.lineTo(x, toY(values[i] + (spread?.[i] || 0)));
    for (const [x, i] of spread ? run.toReversed() : [run.at(-1), run[0]]) {
      fill.lineTo(x, spread ? toY(values[i] - (spread[i] || 0)) : floor);
    }
  }
  pen.fillStyle = pen.strokeStyle = color(line.color);
  pen.globalAlpha = 0.2;
  pen.fill(fill);
  const crowded = indices[1] - indices[0] > 8 * (box.right - box.left);
  const lineWidth = line.shape === "area" || crowded ? 1 : (line.width ?? 1.5);
  Object.assign(pen, { globalAlpha: line.shape === "area" ? 0.7 : 1, lineWidth, lineCap: "round" });
  pen.stroke(path);
}

function drawBars(pen, { values, start, step, color: name }, [first, end], toX, toY) {
  const width = Math.max(1, toX(step) - toX(0) - 1);
  pen.fillStyle = color(name);
  for (let i = first; i < end; i++) {
    // A rare value must not vanish.
    if (values[i])
      pen.fillRect(toX(start + i * step) - width / 2, toY(0), width, Math.min(toY(values[i]) - toY(0), -1.5));
  }
}

function drawStrip(pen, { values, start, step, names }, [first, end], toX, _toY, box) {
  for (let from = first, to = first; from < end; from = to) {
    while (to < end && Object.is(values[to], values[from])) to++;
    if (!Number.isFinite(values[from])) continue;
    const [left, right] = [
      Math.max(toX(start + from * step), box.left),
      Math.min(toX(start + to * step), box.right),
    ];
    pen.fillStyle = color(nthColor(values[from]));
    pen.globalAlpha = 0.42;
    pen.fillRect(left, box.top, right - left, box.bottom - box.top);
    pen.globalAlpha = 1;
    const name = names[values[from]] ?? "";
    if (pen.measureText(name).width + 6 < right - left) {
      write(pen, name, (left + right) / 2, (box.top + box.bottom) / 2, "center", "text");
    }
  }
}
