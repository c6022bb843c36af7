// The report's verdict, learning curves, ranking and maps.
"use strict";

const BASELINES = { reading: "the present reading", mean: "the running mean", ridge: "the ridge fit" };
const PAGE_ROWS = 12;
const CURVE_OPTIONS = { holds: [0, 1], limits: [-0.4, 1], format: percent };

function showVerdict(losses) {
  const compared = Object.keys(BASELINES).filter((key) => losses[key].compared);
  const lost = compared.filter((key) => 2 * losses[key].worse > losses[key].compared);
  const opening = !compared.length
    ? "No demon could be scored: the run is too short for its question, or its return never varied."
    : lost.length
      ? `Most demons lose to ${new Intl.ListFormat("en").format(lost.map((key) => BASELINES[key]))}.`
      : "No baseline beats most of the demons.";
  const counts = compared.map(
    (key) => `${count(losses[key].worse)} of ${count(losses[key].compared)} do worse than ${BASELINES[key]}`,
  );
  const unfitted = losses.no_ridge.map((why) => `${losses.ridge.compared ? "some have no" : "no"} ridge fit: ${why}`);
  byId("verdict").className = `alert ${lost.length || !compared.length ? "warning" : "good"}`;
  byId("verdict").append(element("strong", {}, opening), element("p.note", {}, listed(...counts, ...unfitted)));
}

function offerCsv(id, text) {
  byId(id).href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
}

function showCurves({ time_scales: scales, demons, span, csv }) {
  const axis = Object.assign(new XAxis(UNITS.clock, span), { zoomable: true });
  byId("curves").querySelector("header").append(zoomButtons(axis));
  offerCsv("curves-csv", csv.curves);
  const titled = (title, note, plot) =>
    element(
      "article.demon",
      {},
      element("header", {}, element("div", {}, element("h3", {}, title), element("span.note", {}, note))),
      plot.node,
    );
  const byScale = scales.map(({ seconds, demons: many, curves: [own, reading, mean] }) =>
    titled(
      `${figure(seconds)} s ahead`,
      many > 1 ? `the median of ${counted(many, "demon")}` : "1 demon",
      new Plot(axis, CURVE_OPTIONS).set([
        { ...lineOf(own), label: "demons", color: "prediction", width: 2 },
        { ...lineOf(reading), label: "present reading", color: "series-1" },
        { ...lineOf(mean), label: "running mean", color: "signal" },
      ]),
    ),
  );
  const series = demons
    .filter((demon) => demon.curve)
    .map((demon, place) => ({ ...lineOf(demon.curve), label: demon.name, color: nthColor(place), width: 2 }));
  byId("curves").append(
    scales.length
      ? element("div.multiples", {}, ...byScale)
      : empty("No on-policy demon has a true return that is known and varies."),
    series.length
      ? titled("The plotted demons", "", new Plot(axis, { size: "large", ...CURVE_OPTIONS }).set(series))
      : "",
  );
  return axis;
}

function showRanking({ ranking, horde, csv, judged }) {
  offerCsv("scores-csv", csv.scores);
  setText(
    byId("ranking-note"),
    `The share of the true return's variance that each explains, from ${judged} unless a row says otherwise. ` +
      "The ridge fit has the demons' features, and was fitted to the time before that." +
      (ranking.length < horde ? ` Of ${counted(horde, "demon")}, ${count(ranking.length)} are listed: the best, the worst, and a sample.` : ""),
  );
  async function pageFor({ search, sort, order, first }) {
    const words = search.toLowerCase().split(/\s+/);
    const found = ranking.filter(({ name, question }) =>
      words.every((word) => `${name} ${question}`.toLowerCase().includes(word)),
    );
    const sign = order === "descending" ? -1 : 1;
    if (sort !== "order")
      found.sort((a, b) => (a[sort] === null) - (b[sort] === null) || sign * (a[sort] - b[sort]));
    else if (sign < 0) found.reverse();
    const rows = found.slice(first, first + PAGE_ROWS);
    return { rows, first, found: found.length, total: ranking.length, page_rows: PAGE_ROWS };
  }
  const columns = [
    { key: "explained", heading: "Explained", title: EXPLAINED, format: score },
    { key: "reading", heading: "Reading", title: "What the present reading explains", format: percent },
    { key: "mean", heading: "Mean", title: "What the running mean explains", format: percent },
    { key: "ridge", heading: "Ridge", title: "What the ridge fit explains", format: percent },
    { key: "whole", heading: "Overall", title: "What it explains of the whole span", format: percent },
    { key: "error", heading: "Error", title: "The root mean square of prediction minus return" },
  ];
  return new DemonTable(byId("ranking"), columns, pageFor, { sort: "explained" });
}

/** `values` is [y][x], and null where the robot has not been. */
function drawMap(pen, width, height, { signals, ranges, values }, toShade) {
  const box = { left: 58, right: width - 16, top: 8, bottom: height - 36 };
  const [across, up] = [(box.right - box.left) / values[0].length, (box.bottom - box.top) / values.length];
  pen.fillStyle = color("prediction");
  values.forEach((row, y) =>
    row.forEach((value, x) => {
      pen.globalAlpha = value === null ? 0 : toShade(value);
      pen.fillRect(box.left + x * across, box.bottom - (y + 1) * up, across - 0.5, up - 0.5);
    }),
  );
  pen.globalAlpha = 1;
  segment(pen, "border", box.left, box.bottom, box.right, box.bottom);
  ranges.forEach((range, upright) => {
    const step = roundStep((range[1] - range[0]) / 5);
    const place = linear(range, upright ? [box.bottom, box.top] : [box.left, box.right]);
    for (const tick of ticksWithin(range, step)) {
      if (upright) write(pen, tickLabel(tick, step), box.left - 6, place(tick), "right");
      else write(pen, tickLabel(tick, step), place(tick), box.bottom + 11, "center");
    }
  });
  write(pen, signals[0], (box.left + box.right) / 2, height - 8, "center", "text");
  pen.rotate(-Math.PI / 2);
  write(pen, signals[1] ?? "", -(box.top + box.bottom) / 2, 8, "center", "text");
}

function showMaps(maps) {
  byId("maps").hidden = !maps.length;
  const articles = maps.map((map) => {
    const known = map.values.flat().filter((value) => value !== null);
    const [low, high] = [Math.min(...known), Math.max(...known)];
    const toShade = linear([low, high > low ? high : low + 1], [0.12, 1]);
    const canvas = element("canvas.large", { role: "img", ariaLabel: `A map of ${map.demon}` });
    new Surface(canvas, (...given) => drawMap(...given, map, toShade));
    const legend = element("div.shades.note", {}, figure(low), element("i"), figure(high));
    const heading = element("div", {}, setName(element("h3"), map.demon), element("span.note", {}, map.question));
    const method = element("p.note", {}, map.method);
    return element("article.demon", {}, element("header", {}, heading), legend, canvas, method);
  });
  byId("maps").append(element("div.multiples", {}, ...articles));
}
