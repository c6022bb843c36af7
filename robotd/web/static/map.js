// The floor from above: the emulator's true world, or else what the wheels say.
"use strict";

// Each kind of area in a world, and its colour.
const AREAS = {
  ledges: "ledge",
  dark_floor: "wall",
  stall_spots: "stall",
  noise: "selected",
  obstacles: "furniture",
};
const LEAST_SPAN_MM = 2000;

class FloorMap {
  /** `track(key)` gives a series; the robot is drawn where it was under the cursor. */
  constructor(canvas, axis, track) {
    Object.assign(this, { axis, track, world: null, radiusMm: 170 });
    this.surface = new Surface(canvas, (...given) => this.draw(...given));
    axis.listeners.add(this.surface.request);
  }

  draw(pen, width, height) {
    const [xs, ys] = [this.track("x_mm"), this.track("y_mm")];
    const bounds = this.bounds(xs, ys);
    const [spanX, spanY] = bounds.map(([low, high]) =>
      Math.max(high - low, this.world?.walls.length ? 1 : LEAST_SPAN_MM),
    );
    const scale = Math.min((width - 16) / spanX, (height - 34) / spanY);
    const [middleX, middleY] = bounds.map(([low, high]) => (low + high) / 2);
    const gridMm = roundStep(40 / scale);
    pen.save();
    pen.translate(width / 2, (height - 18) / 2);
    pen.scale(scale, -scale);
    pen.translate(-middleX, -middleY);
    const outline = (name, pixels) => {
      Object.assign(pen, { strokeStyle: color(name), lineWidth: pixels / scale });
      pen.stroke();
    };
    const view = [
      [middleX, spanX],
      [middleY, spanY],
    ].map(([middle, span]) => [middle - span / 2, middle + span / 2]);
    pen.beginPath();
    for (const x of ticksWithin(view[0], gridMm))
      trace(
        pen,
        view[1].map((y) => [x, y]),
      );
    for (const y of ticksWithin(view[1], gridMm))
      trace(
        pen,
        view[0].map((x) => [x, y]),
      );
    outline("grid", 1);
    const now = indexAt(xs, this.axis.cursor ?? this.axis.range[1]);
    if (this.world) this.drawWorld(pen, outline, view, now);
    this.drawTrail(pen, outline, xs, ys, now);
    this.drawRobot(pen, outline, xs.values[now], ys.values[now], now);
    pen.restore();
    segment(pen, "muted", 8, height - 8, 8 + gridMm * scale, height - 8);
    write(pen, `${figure(gridMm / 1000)} m`, 14 + gridMm * scale, height - 8, "left");
  }

  bounds(xs, ys) {
    const corners = this.world?.walls.flatMap((wall) => wall.points) ?? [];
    return [xs, ys].map((line, side) => {
      const range = corners.reduce(
        (all, corner) => joined(all, [corner[side], corner[side]]),
        [Infinity, -Infinity],
      );
      const [low, high] = extent([line], [line.start, line.start + line.values.length * line.step]);
      if (low <= high) return joined(range, [low - this.radiusMm, high + this.radiusMm]);
      return corners.length ? range : [0, 0];
    });
  }

  drawWorld(pen, outline, [[left, right], [bottom, top]], now) {
    const { world } = this;
    pen.save();
    pen.beginPath();
    pen.rect(left, bottom, right - left, top - bottom);
    pen.clip();
    for (const [kind, name] of Object.entries(AREAS)) {
      for (const { box, circle, polygon } of world[kind]) {
        pen.beginPath();
        if (box) pen.rect(box[0], box[1], box[2] - box[0], box[3] - box[1]);
        else if (circle) pen.arc(...circle, 0, 2 * Math.PI);
        else trace(pen, polygon);
        pen.fillStyle = color(name);
        pen.fill();
      }
    }
    pen.restore();
    for (const wall of [...world.virtual_walls, ...world.walls]) {
      pen.beginPath();
      trace(pen, wall.points);
      if (wall.closed) pen.closePath();
      outline(wall.width_mm ? "warning" : "wall", 2);
    }
    if (world.charger) disc(pen, ...world.charger.at, 50, "good");
    const [x, y] = ["ball_x_mm", "ball_y_mm"].map((key) => this.track(key).values[now]);
    if (world.ball) disc(pen, x, y, world.ball.radius_mm, "return");
  }

  drawTrail(pen, outline, xs, ys, now) {
    const bumps = this.track("signal/bump").values;
    pen.beginPath();
    for (let i = 0; i <= now; i++) {
      if (Number.isNaN(xs.values[i - 1])) pen.moveTo(xs.values[i], ys.values[i]);
      else if (xs.values[i] !== xs.values[i - 1] || ys.values[i] !== ys.values[i - 1])
        pen.lineTo(xs.values[i], ys.values[i]);
    }
    pen.globalAlpha = 0.55;
    outline("prediction", 1.5);
    pen.globalAlpha = 1;
    for (let i = 1; i <= now; i++) {
      if (bumps[i] > bumps[i - 1]) disc(pen, xs.values[i], ys.values[i], 2.5 * pen.lineWidth, "bad");
    }
  }

  drawRobot(pen, outline, x, y, now) {
    if (!Number.isFinite(x)) return;
    const radius = this.radiusMm;
    pen.translate(x, y);
    pen.rotate((this.track("heading_deg").values[now] * Math.PI) / 180);
    disc(pen, 0, 0, radius, "card");
    outline("prediction", 2);
    pen.beginPath();
    trace(
      pen,
      [
        [0.65, 0],
        [-0.4, 0.45],
        [-0.15, 0],
        [-0.4, -0.45],
      ].map((point) => point.map((v) => v * radius)),
    );
    pen.fillStyle = color("prediction");
    pen.fill();
    if (this.track("signal/bump").values[now]) {
      pen.beginPath();
      pen.arc(0, 0, radius, -1.5, 1.5);
      outline("bad", 4);
    }
  }
}

function trace(pen, points) {
  points.forEach((point, place) => (place ? pen.lineTo(...point) : pen.moveTo(...point)));
}

function disc(pen, x, y, radius, colorName) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fillStyle = color(colorName);
  pen.fill();
}
