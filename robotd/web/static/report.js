// Draws a report from the data that its file holds.
"use strict";

const data = JSON.parse(byId("data").textContent);
const FIRST_SHOWN_S = 60;
const GAP_LEVEL = 65535;
const NO_FAULTS = data.source === "table" ? "A table records none" : "None is recorded in this span";
const spaced = (name) => name.replaceAll("_", " ");
const empty = (text) => element("p.empty", {}, text);

function lineOf({ levels, unit, offset, start, step, spread }) {
  const values = Float32Array.from(new Uint16Array(bytesOf(levels)), (level) =>
    level === GAP_LEVEL ? NaN : (level + offset) * unit,
  );
  return { values, start, step, spread: spread && lineOf(spread).values };
}

function demonPlot(axis, demon, lines, caption, marks) {
  const signals = Object.entries(demon.signals).map(([key, label]) => [
    label,
    { ...lineOf(lines[key]), spread: null },
  ]);
  const series = demonSeries(
    lineOf(lines.prediction),
    lines.return && lineOf(lines.return),
    Object.fromEntries(signals),
  );
  const heading = element("div", {}, setName(element("h3"), demon.name), element("span.note", {}, caption));
  return element(
    "article.demon",
    {},
    element("header", {}, heading),
    new Plot(axis).set(series, { marks }).node,
  );
}

/** `columns` are [heading, class]; a cell is a text or a node. */
function tableOf(columns, rows) {
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      ...cells.map((cell, place) => element([tag, columns[place][1]].filter(Boolean).join("."), {}, cell)),
    );
  return element(
    "table",
    {},
    element(
      "thead",
      {},
      row(
        "th",
        columns.map(([heading]) => heading),
      ),
    ),
    element("tbody", {}, ...rows.map((cells) => row("td", cells))),
  );
}

function zoomButtons(axis) {
  const button = (text, ariaLabel, shift, factor) => {
    const onclick = () => {
      const [from, to] = axis.range;
      axis.show((from + to) / 2 + shift * (to - from), factor * (to - from));
    };
    return element("button", { ariaLabel, onclick }, text);
  };
  const [earlier, closer, wider, later, whole] = [
    button("←", "Earlier", -0.7, 1),
    button("+", "Zoom in", 0, 0.4),
    button("−", "Zoom out", 0, 2.5),
    button("→", "Later", 0.7, 1),
    button("Whole run", "Whole run", 0, Infinity),
  ];
  const enable = () => {
    whole.disabled = wider.disabled = !axis.zoomed;
    earlier.disabled = axis.range[0] <= axis.whole[0];
    later.disabled = axis.range[1] >= axis.whole[1] - 1e-6;
  };
  axis.listeners.add(enable);
  enable();
  return element("div.controls", {}, earlier, closer, wider, later, whole);
}

function showOverview() {
  const {
    files: [file, files],
    losses,
    timing,
    faults,
    events,
  } = data;
  const recorded =
    data.unix_time &&
    new Date(1000 * data.unix_time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  document.title = `${file} · robotd report`;
  setText(
    byId("subject"),
    listed(
      files > 1 ? `${file} and ${files - 1} more` : file,
      data.source,
      recorded,
      data.other_config && `replayed with ${data.other_config}`,
      `robotd ${data.version}`,
    ),
  );
  const faultCount = faults.counts.reduce((sum, [, each]) => sum + each, 0);
  const wentWrong = faults.rows.some((row) => row.level !== "info");
  const [first, ...others] = events.map(({ name, count: times }) => `${count(times)} × ${name}`);
  showTiles(byId("tiles"), [
    {
      label: "Length",
      value: clock(data.span[1] - data.span[0]),
      detail: listed(
        counted(data.ticks, "tick"),
        data.learning_share < 0.98 && `${percent(1 - data.learning_share)} idle`,
      ),
    },
    {
      label: "Horde",
      value: counted(data.horde, "demon"),
      detail: losses.tested ? `median ${percent(losses.median)} explained` : "none could be scored",
    },
    { label: "Events", value: first ?? "None", detail: listed(...others) },
    timing
      ? {
          label: "Timing",
          value: timing.missed ? `${counted(timing.missed, "tick")} missed` : "On time",
          detail: listed(`p50 ${figure(timing.p50, 2)} ms`, `p99 ${figure(timing.p99, 2)} ms`),
          mood: timing.missed ? "warning" : "good",
        }
      : { label: "Timing", value: "Not measured", detail: "not run in real time" },
    {
      label: "Faults and pauses",
      value: faultCount ? count(faultCount) : "None",
      detail: faultCount ? `most often ${spaced(faults.counts[0][0])}` : NO_FAULTS.toLowerCase(),
      mood: wentWrong ? "warning" : faultCount || data.source === "table" ? "" : "good",
    },
  ]);
  setText(byId("config"), data.config);
}

function showTimeLines(axis) {
  const marked = data.events.find((event) => event.count);
  byId("predictions").append(
    ...[...data.demons, ...data.sampled_demons].map((demon) => {
      const { standing, caption, on_policy: onPolicy } = demon;
      const beside = Object.keys(BASELINES).filter((key) => Number.isFinite(standing?.[key]));
      const scored =
        Number.isFinite(standing?.explained) &&
        `explains ${percent(standing.explained)} (${beside.map((key) => `${key} ${percent(standing[key])}`).join(", ")})`;
      const plot = demonPlot(axis, demon, demon.lines, listed(caption, scored, !onPolicy && OFF_POLICY), marked?.times);
      if (demon.name === data.worst) plot.querySelector("h3").after(element("span.remark", {}, "the worst on-policy demon"));
      return plot;
    }),
  );
  if (!data.demons.length) byId("predictions").append(empty("The config declares no demons."));
  setText(
    byId("time-lines-note"),
    [
      "Zoom with the buttons, or by dragging a mouse across a plot.",
      marked && `Red lines mark each ${marked.name}.`,
      data.stride > 1 && `One tick in ${data.stride} is drawn; --from and --to give a shorter span in full.`,
    ]
      .filter(Boolean)
      .join(" "),
  );
  byId("time-lines").querySelector("header").append(zoomButtons(axis));
  // It opens on the end, where most has been learned.
  axis.show(data.span[1], isNarrow ? FIRST_SHOWN_S / 3 : FIRST_SHOWN_S);
}

function showEvents() {
  const card = (title, note, content) =>
    element(
      "section.card",
      {},
      element("header.bar", {}, element("h2", {}, title), element("p.note.fill", {}, note)),
      content,
    );
  data.events
    .filter((event) => event.count)
    .forEach((event, place) => {
      const axis = new XAxis(UNITS.seconds, data.event_span);
      const plots = data.demons.map((demon) => demonPlot(axis, demon, demon.around[place], "", [0]));
      const note =
        (event.count > 1
          ? `The mean of ${count(event.times.length)}, with its standard error. `
          : "It happened once. ") +
        "The return knows that the event is coming; the prediction has to see it coming.";
      byId("events").append(card(`Around each ${event.name}`, note, element("div.multiples", {}, ...plots)));
    });
  if (!byId("events").children.length) {
    byId("events").append(
      card("Around events", "", empty("Nothing happened to average around. Name a signal with --event.")),
    );
  }
}

function showTiming() {
  const { timing } = data;
  if (!timing)
    return byId("timing").append(empty("This was not run in real time, so its ticks were not timed."));
  const course = new Plot(new XAxis(UNITS.clock, data.span), { holds: [0] }).set(
    [
      { ...lineOf(timing.mean), label: "mean tick, ms", color: "series-1" },
      { ...lineOf(timing.longest), label: "longest", color: "signal", shape: "area" },
    ],
    { rules: [{ y: data.budget_ms, label: `budget ${figure(data.budget_ms)} ms` }], marks: timing.missed_at },
  );
  const bars = lineOf(timing.histogram);
  const histogram = new Plot(new XAxis(UNITS.ms, [0, bars.values.length * bars.step]), {
    holds: [0],
    format: (share) => `${figure(100 * share, 2)}%`,
  }).set([{ ...bars, label: "share of ticks", color: "series-1", shape: "bars" }]);
  const note =
    `The longest tick took ${figure(timing.worst)} ms of its ${figure(1000 * data.period_s)}. ` +
    `${timing.missed ? "Red lines mark" : "There were no"} missed ticks. The last bar holds all slower ticks. ` +
    (data.other_config
      ? "These are the times of the recorded config."
      : `${figure(100 * timing.skipped_share, 2)}% of updates were skipped for lack of time.`);
  return byId("timing").append(
    element("div.halves", {}, course.node, histogram.node),
    element("p.note", {}, note),
  );
}

function showFaults(axis) {
  const { counts, rows, cut } = data.faults;
  if (!rows.length) return byId("faults").append(empty(`${NO_FAULTS}.`));
  const jump = (time) =>
    element(
      "button.plain.link",
      {
        title: "Show it in the plots",
        onclick: () => {
          axis.show(time, 20);
          byId("time-lines").scrollIntoView();
        },
      },
      clock(time, 1),
    );
  const table = tableOf(
    [["When", "number"], ["What"], ["Lasted", "number"]],
    rows.map((row) => [
      jump(row.time),
      element(
        "span",
        {},
        element(`span.pill.${row.level}`, {}, spaced(row.kind)),
        " ",
        setMessage(element("span"), row.message),
      ),
      Number.isFinite(row.seconds) ? `${row.at_least ? "at least " : ""}${figure(row.seconds)} s` : "",
    ]),
  );
  const summary = listed(
    ...counts.map(([kind, times]) => `${count(times)} × ${spaced(kind)}`),
    cut && "only the first are listed",
  );
  return byId("faults").append(element("p.note", {}, summary), element("div.scrolls", {}, table));
}

const timeAxis = Object.assign(new XAxis(UNITS.clock, data.span), { zoomable: true });
showOverview();
showTimeLines(timeAxis);
showVerdict(data.losses);
showRanking(data);
const curveAxis = showCurves(data);
showMaps(data.maps);
showEvents();
showTiming();
showFaults(timeAxis);
