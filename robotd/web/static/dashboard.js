// The live page. It asks only for what has happened since it last asked.
"use strict";

const KEPT_S = 120;
const ASK_EVERY_MS = 150;
const OVERDUE_MS = 2000;
const TABLE_EVERY_MS = 1000;
const MOST_SHOWN = 8;
const FIRST_SHOWN = 3;
const NOTICE_MS = 6000;

const axis = new XAxis(UNITS.seconds);
const view = { about: null, edition: "", end: 0, tracks: new Map(), frozen: false };
// What the user chose lives in the address, so that it survives a reload and can be bookmarked.
const chosen = { demon: [], signal: [] };
const cards = { predictions: new Map(), learners: new Map() };

const choices = () => Object.entries(chosen).flatMap(([kind, names]) => names.map((name) => [kind, name]));
const keptTicks = () => Math.round(KEPT_S / view.about.period_s);
const blank = () => new Float32Array(keptTicks()).fill(NaN);

async function ask(path, fields) {
  const response = await fetch(`api/${path}?${new URLSearchParams(fields)}`, {
    signal: AbortSignal.timeout(15000),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Its last value is at time 0. */
function track(key) {
  const values = view.tracks.get(key) ?? new Float32Array();
  const step = view.about?.period_s ?? 1;
  return { values, step, start: (1 - values.length) * step };
}

function addPlot(parent, options) {
  const plot = new Plot(axis, { latest: true, ...options });
  parent.append(plot.node);
  return plot;
}

const plots = {
  action: addPlot(byId("action"), { size: "strip", bare: true }),
  timing: addPlot(byId("timing"), { size: "small", holds: [0] }),
  learning: addPlot(byId("learning"), { size: "small", holds: [0] }),
  sensors: addPlot(byId("sensors"), { holds: [0] }),
};
const floorMap = new FloorMap(byId("map"), axis, track);
const besideScore = ({ explained, reading, mean, span_s: span }) =>
  Number.isFinite(explained) ? `reading ${percent(reading)}\nmean ${percent(mean)}\nover ${clock(span)}` : "";
const table = new DemonTable(
  byId("horde"),
  [
    { key: "explained", heading: "Explained", title: EXPLAINED, format: score, detail: besideScore },
    { key: "prediction", heading: "Prediction", title: "Its present answer" },
    { key: "progress", heading: "Progress", title: "How fast it is learning" },
    { key: "surprise", heading: "Surprise", title: "How unusual its latest errors are" },
  ],
  (query, held) => ask("demons", [...Object.entries(query), ...held.map((name) => ["demon", name])]),
  { isChosen: (name) => chosen.demon.includes(name), toggle: (name) => toggle("demon", name) },
);

function notify(text) {
  const notice = Object.assign(byId("notice"), { textContent: text, hidden: false });
  clearTimeout(view.noticeTimer);
  view.noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}

function choose(kind, names) {
  const dropped = names.slice(0, -MOST_SHOWN);
  chosen[kind] = names.slice(-MOST_SHOWN);
  if (dropped.length) notify(`${MOST_SHOWN} ${kind}s are plotted at most, so this dropped ${dropped.join(", ")}.`);
  table.markChosen();
}

function toggle(kind, name) {
  const others = chosen[kind].filter((each) => each !== name);
  const added = others.length === chosen[kind].length;
  choose(kind, added ? [...others, name] : others);
  history.replaceState(null, "", `#${new URLSearchParams(choices())}`);
  if (added) freeze(false);
  table.keepingPlace(draw);
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const kind of Object.keys(chosen)) choose(kind, [...new Set(address.getAll(kind))]);
  if (!view.about) return;
  if (!chosen.demon.length) choose("demon", firstDemons(view.about.watched));
  settleSignals();
  freeze(false);
}

function settleSignals() {
  const { signals, used } = view.about;
  chosen.signal = chosen.signal.filter((name) => signals.includes(name));
  if (chosen.signal.length) return;
  const ranges = signals.filter((name) => /^ir_(left|center_left|center_right|right)$/.test(name));
  chosen.signal = ranges.length ? ranges : used.slice(0, 1);
}

function freeze(frozen) {
  view.frozen = frozen;
  setText(byId("freeze"), frozen ? "Go live" : "Freeze view");
  if (frozen) showConnection("Frozen", "warning");
  axis.update({ zoomable: frozen, zoomed: null });
}

function showConnection(text, mood, absence = "") {
  Object.assign(byId("connection"), { textContent: text, className: `pill ${mood}` });
  byId("absence").hidden = !absence;
  setText(byId("absence"), absence);
  document.body.classList.toggle("stale", Boolean(absence));
  if (!absence) return;
  showNoStatus();
  view.readings = {};
  drawReadings();
}

function showOffline() {
  if (!view.frozen)
    showConnection("Offline", "bad", "The dashboard's server does not answer. This page keeps trying.");
}

function describe(about, edition) {
  const first = !view.about;
  view.tracks.clear();
  if (edition === view.edition) return;
  view.about = about;
  Object.assign(floorMap, { world: about.world, radiusMm: about.radius_mm });
  setText(
    byId("map-source"),
    about.world ? "The emulator's true world; dots are bumps." : "Odometry, which drifts; dots are bumps.",
  );
  setText(byId("subject"), about.config_file);
  if (first && !chosen.demon.length) chosen.demon = firstDemons(about.watched);
  settleSignals();
  for (const [id, used] of [
    ["used-readings", true],
    ["other-readings", false],
  ]) {
    byId(id).replaceChildren(
      ...about.signals
        .filter((name) => about.used.includes(name) === used)
        .map((name) =>
          element(
            "button",
            { title: name, onclick: () => toggle("signal", name) },
            element("span", {}, name),
            element("span.value"),
          ),
        ),
    );
  }
  document.querySelector("main").hidden = false;
}

/** One from each family before a second from any. */
function firstDemons(names) {
  const families = new Map(names.toReversed().map((name) => [name.split("[")[0], name]));
  const leaders = names.filter((name) => [...families.values()].includes(name));
  return [...new Set([...leaders, ...names])].slice(0, FIRST_SHOWN);
}

function absorb(news, asked) {
  if (news.about) describe(news.about, news.edition);
  const passed = news.about ? 0 : news.end - view.end;
  const tracks = new Map();
  for (const [key, [first, packed]] of Object.entries(news.tracks)) {
    const values =
      view.tracks
        .get(key)
        ?.copyWithin(0, passed)
        .fill(NaN, keptTicks() - passed) ?? blank();
    values.set(new Float32Array(bytesOf(packed)), keptTicks() - (news.end - first));
    tracks.set(key, values);
  }
  const { edition, end, demons, learners, readings } = news;
  Object.assign(view, { tracks, edition, end, demons, learners, readings });
  // A reload, or another config, may have ended some of the chosen demons, or all.
  const gone = asked.filter((name) => !Object.hasOwn(demons, name));
  chosen.demon = chosen.demon.filter((name) => !gone.includes(name));
  if (gone.length) notify(`The daemon has no demon named ${gone.join(", ")}.`);
  if (gone.length && !chosen.demon.length) chosen.demon = firstDemons(view.about.watched);
}

/** Leaves the section with one titled plot for each name. */
function cardsFor(section, names, plotOptions, remove) {
  const known = cards[section];
  for (const [name, card] of known) {
    if (names.includes(name)) continue;
    card.plot.close();
    card.node.remove();
    known.delete(name);
  }
  for (const name of names.filter((each) => !known.has(each))) {
    const caption = element("span.note");
    const header = element("header", {}, element("div", {}, setName(element("h3"), name), caption));
    if (remove)
      header.append(
        element("button.plain", { ariaLabel: `Remove ${name}`, onclick: () => remove(name) }, "×"),
      );
    const node = byId(section).appendChild(element("article.demon", {}, header));
    known.set(name, { node, caption, plot: addPlot(node, plotOptions) });
  }
  return known;
}

function drawLearners() {
  const names = Object.keys(view.learners);
  for (const [name, { caption, plot }] of cardsFor("learners", names, {
    size: "small",
    holds: [0],
    format: percent,
  })) {
    const { choice, chances, average_reward: reward } = view.learners[name];
    setText(caption, listed(`average reward ${figure(reward)}`, choice && `follows ${choice}`));
    plot.set(
      Object.keys(chances).map((label, place) => ({
        ...track(`chance/${name}/${label}`),
        label,
        color: nthColor(place),
      })),
    );
  }
  byId("learners").hidden = !names.length;
}

function drawDemons() {
  const names = chosen.demon.filter((name) => Object.hasOwn(view.demons, name));
  for (const [name, { caption, plot }] of cardsFor("predictions", names, {}, (each) =>
    toggle("demon", each),
  )) {
    const demon = view.demons[name];
    if (demon.crowded_out) {
      setText(caption, "Other browsers follow as many demons as the daemon sends. Close one of them.");
      continue;
    }
    setText(caption, listed(demon.caption, !demon.on_policy && OFF_POLICY));
    const signals = Object.entries(demon.signals).map(([key, label]) => [label, track(`${key}/${name}`)]);
    plot.set(demonSeries(track(`prediction/${name}`), track(`return/${name}`), Object.fromEntries(signals)));
  }
  byId("no-predictions").hidden = chosen.demon.length > 0;
}

function showWeeding(weeding) {
  byId("weeding").hidden = !weeding;
  if (!weeding) return;
  const tally = Object.entries(weeding.last_round ?? {})
    .filter(([, demons]) => demons)
    .map(([verdict, demons]) => `${count(demons)} ${verdict === "options" ? "options replaced" : verdict}`);
  const round = tally.length ? `Its last round: ${tally.join(", ")}.` : "No round has ended yet.";
  setText(byId("weeding"), `Weeding judges ${counted(weeding.pool, "demon")}. ${round}`);
}

function drawReadings() {
  for (const button of document.querySelectorAll(".readings button")) {
    button.ariaPressed = chosen.signal.includes(button.title);
    setText(button.lastChild, figure(view.readings[button.title]));
  }
}

function draw() {
  const { actions, budget_ms: budget } = view.about;
  drawDemons();
  drawLearners();
  drawReadings();
  plots.action.set([{ ...track("action"), label: "action", color: "muted", shape: "strip", names: actions }]);
  const missed = track("missed");
  const marks = [];
  missed.values.forEach((ticks, i) => ticks && marks.push(missed.start + i * missed.step));
  plots.timing.set([{ ...track("tick_ms"), label: "tick, ms", color: "series-1", shape: "area" }], {
    rules: [{ y: budget, label: `budget ${figure(budget)} ms` }],
    marks,
  });
  plots.learning.set([
    { ...track("progress"), label: "mean progress", color: "series-0" },
    { ...track("surprise"), label: "mean surprise", color: "series-4", rightAxis: true },
  ]);
  plots.sensors.set(
    chosen.signal.map((name, place) => ({
      ...track(`signal/${name}`),
      label: name,
      color: nthColor(place),
      width: 1,
    })),
  );
  axis.update({ whole: [-Number(byId("window").value), 0] });
}

async function follow() {
  const asked = chosen.demon;
  // What is new to the page comes with its past, and then so does everything else.
  const lacksPast =
    chosen.signal.some((name) => !view.tracks.has(`signal/${name}`)) ||
    asked.some((name) => !view.tracks.has(`prediction/${name}`) && !view.demons?.[name]?.crowded_out);
  const fields = [["edition", lacksPast ? "" : view.edition], ["since", view.end], ...choices()];
  const overdue = setTimeout(showOffline, OVERDUE_MS);
  const news = await ask("news", fields).catch(() => null);
  clearTimeout(overdue);
  if (view.frozen) return;
  if (!news) return showOffline();
  if (news.absence) return showConnection("Waiting", "warning", news.absence);
  showConnection("Live", "good");
  table.keepingPlace(() => {
    absorb(news, asked);
    showStatus(news.status);
    showWeeding(news.weeding);
    draw();
  });
}

/** A page that nobody sees asks for nothing. */
async function repeat(work, pauseMs) {
  try {
    if (!document.hidden && !view.frozen) await work();
  } finally {
    setTimeout(repeat, pauseMs, work, pauseMs);
  }
}

if (isNarrow) byId("window").value = 10;
byId("freeze").onclick = () => freeze(!view.frozen);
byId("window").onchange = () => axis.update({ whole: [-Number(byId("window").value), 0], zoomed: null });
addEventListener("hashchange", readAddress);
readAddress();
repeat(follow, ASK_EVERY_MS);
repeat(() => table.ask(), TABLE_EVERY_MS);
