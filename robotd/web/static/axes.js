// Where ticks fall, and the x axis that several plots share.
"use strict";

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
}

const CLOCK_STEPS_S = [15, 30, 60, 120, 300, 600, 900, 1800, 3600];
const clockStep = (rough) =>
  rough <= 10
    ? roundStep(rough)
    : (CLOCK_STEPS_S.find((step) => step >= rough) ?? 3600 * roundStep(rough / 3600));

function ticksWithin([low, high], step) {
  const first = Math.ceil(low / step - 1e-6);
  const length = Math.floor(high / step + 1e-6) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * step + 0);
}

/** A range that holds this one, and a step for its ticks. Its ends move in jumps, so a live plot keeps still. */
function roundRange([low, high], intervals) {
  if (low > high) [low, high] = [0, 1];
  if (high - low <= 1e-5 * Math.abs(high))
    [low, high] = [Math.min(low, 0), Math.max(high, 0) || (low ? 0 : 1)];
  const jump = roundStep((high - low) / 16);
  const range = [Math.floor(low / jump + 1e-6) * jump, Math.ceil(high / jump - 1e-6) * jump];
  const step = roundStep((high - low) / intervals);
  return { range, step: ticksWithin(range, step).length > 1 ? step : roundStep(step / 2.5) };
}

function tickLabel(value, step) {
  if (step >= 1000 && Math.abs(value) < 1e6 && value) return `${figure(value / 1000, 6)}k`;
  return figure(value, 6);
}

const decimalsOf = (step) => Math.max(0, -Math.floor(Math.log10(step) + 1e-6));

const UNITS = {
  clock: { step: clockStep, label: (x, step) => clock(x, decimalsOf(step)), exact: (x) => clock(x, 2) },
  seconds: {
    step: roundStep,
    label: (x) => `${figure(x, 6)} s`,
    exact: (x) => `${withMinus(x.toFixed(2))} s`,
  },
  ms: { step: roundStep, label: (x) => `${figure(x, 6)} ms`, exact: (x) => `${figure(x)} ms` },
};

/** Plots on one XAxis zoom together and share a cursor. */
class XAxis {
  constructor(unit, whole = [0, 1]) {
    Object.assign(this, { unit, whole, zoomed: null, cursor: null, selection: null, zoomable: false });
    this.listeners = new Set();
  }

  get range() {
    return this.zoomed ?? this.whole;
  }

  update(changes = {}) {
    Object.assign(this, changes);
    for (const listener of this.listeners) listener();
  }

  /** Shows `span` around `middle`, as far as there is data. */
  show(middle, span) {
    const [first, last] = this.whole;
    span = Math.max(span, 0.2);
    const from = Math.min(Math.max(middle - span / 2, first), last - span);
    this.update({ zoomed: span < last - first ? [from, from + span] : null, selection: null });
  }
}
