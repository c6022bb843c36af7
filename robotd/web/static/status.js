// The daemon's status as tiles: is the robot safe, linked, on time and learning?
"use strict";

const sentence = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");

const HOLDS = {
  not_started: "Not started yet",
  user: "Paused by a command",
  button: "Paused by its button",
  lifted: "Stopped: it was lifted",
  charger: "Stopped on a charger",
  low_battery: "Battery is low",
  ledge: "Stuck at a ledge",
  overcurrent: "A wheel is stuck",
  left_encoder: "Left wheel not counting",
  right_encoder: "Right wheel not counting",
  encoders: "Wheels not counting",
};
const VETOES = {
  bump: "Blocked ahead",
  cliff: "No floor ahead",
  reverse: "May not back up",
  ledge: "Leaving a ledge",
  overcurrent: "Freeing a wheel",
};

/** What is wrong with a stop that the wheel sensors do not show. */
function doubtedStop({ wheels_mm_s: [left, right], moving, braking }) {
  if (left || right || moving === false || braking) return null;
  return moving
    ? { value: "Wheels still turn", detail: "Told to stop. Lift the robot if they go on." }
    : { value: "Stop not confirmed", detail: "No sensor shows it. Lift the robot if it is moving." };
}

function robotTile(status) {
  const { wheels_mm_s: wheels, manual, hold, why } = status;
  if (status.silent_since_rest) {
    return { label: "Robot", value: "Last seen at rest", detail: why ?? "silent since", mood: "warning" };
  }
  if (status.stands_unseen) {
    const detail = why ?? "no encoders show it";
    return { label: "Robot", value: "Told to stand still", detail, mood: hold ? "warning" : "" };
  }
  const doubt = doubtedStop(status);
  if (doubt) return { label: "Robot", ...doubt, mood: status.learning ? "warning" : "bad" };
  const driving = `Driving ${manual ? "by hand" : "by itself"}`;
  const still = status.moving === false ? "Standing still" : "Slowing to a stop";
  const value = wheels.some(Boolean) ? driving : hold ? "Paused" : still;
  const detail = why ?? `wheels ${figure(wheels[0])} and ${figure(wheels[1])} mm/s`;
  return { label: "Robot", value, detail, mood: hold ? "warning" : "" };
}

function safetyTile(status) {
  const { safety, hold, guard_pid: guard, battery_percent: battery } = status;
  const detail = listed(
    guard ? "guard on watch" : "GUARD ABSENT",
    battery !== null && `battery ${Math.round(battery)}%`,
    status.charger && "on a charger",
  );
  if (status.link !== "online" && !hold) return { label: "Safety", value: "Unknown", detail, mood: "bad" };
  const value = hold ? (HOLDS[hold] ?? "Paused") : (VETOES[safety] ?? sentence(safety));
  return { label: "Safety", value, detail, mood: !guard ? "bad" : safety === "clear" ? "good" : "warning" };
}

function linkTile({ link, mode, emulated, port, bad_frame_share: bad }) {
  const online = link === "online";
  const detail = listed(
    emulated ? "emulator" : port,
    mode && `${mode} mode`,
    bad > 0 && `${figure(100 * bad, 2)}% bad frames`,
  );
  return {
    label: "Link",
    value: sentence(link),
    detail,
    mood: !online ? "bad" : bad > 0.01 ? "warning" : "good",
  };
}

function timingTile({ recent, rate_hz: rate }) {
  if (!recent) return { label: "Timing", value: "Just started", detail: `${rate} Hz` };
  const late = recent.recently_missed;
  return {
    label: "Timing",
    value: late ? `${counted(late, "tick")} missed` : `On time, ${rate} Hz`,
    detail: listed(`p99 ${figure(recent.tick_ms_p99, 2)} ms`, `${count(recent.missed_ticks)} missed in all`),
    mood: late ? "warning" : "good",
  };
}

function learningTile({ learning, demons, recent }) {
  const { skipped_share: skipped, demon_resets: resets } = recent ?? {};
  const detail = listed(
    counted(demons, "demon"),
    skipped && `${figure(100 * skipped, 2)}% skipped`,
    resets && `${count(resets)} diverged`,
  );
  const [value, mood] = !learning
    ? ["Suspended", "warning"]
    : skipped > 0.01
      ? ["Overloaded", "warning"]
      : ["Learning", "good"];
  return { label: "Horde", value, detail, mood };
}

/** With no news from the daemon, its last status says nothing of the present. */
function showNoStatus() {
  const tiles = [...byId("tiles").children].map((tile, place) => ({
    label: tile.firstChild.textContent,
    value: "Unknown",
    detail: place ? "" : "Lift the robot if it is moving.",
  }));
  showTiles(byId("tiles"), tiles);
  byId("faults").hidden = true;
}

function showStatus(status) {
  showTiles(
    byId("tiles"),
    [robotTile, safetyTile, linkTile, timingTile, learningTile].map((tile) => tile(status)),
  );
  const faults = new Set(Object.values(status.faults));
  if ((status.link !== "online" || status.hold) && status.why) faults.add(status.why);
  byId("faults").className = `alert ${Object.keys(status.faults).length ? "bad" : "warning"}`;
  byId("faults").hidden = !faults.size;
  setMessage(byId("faults"), [...faults].join("\n"));
}
