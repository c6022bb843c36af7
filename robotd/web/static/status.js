// The daemon's status as tiles: is the robot safe, linked, on time and learning?
"use strict";

const sentence = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");

function robotTile({ wheels_mm_s: [left, right], manual, hold, why }) {
  const value =
    left || right ? `Driving ${manual ? "by hand" : "by itself"}` : hold ? "Paused" : "Standing still";
  const wheels = `wheels ${figure(left)} and ${figure(right)} mm/s`;
  return { label: "Robot", value, detail: why ?? wheels, mood: hold ? "warning" : "" };
}

function safetyTile(status) {
  const { safety, hold, guard_pid: guard, battery_percent: battery } = status;
  const detail = listed(
    guard ? "guard on watch" : "GUARD ABSENT",
    battery !== null && `battery ${Math.round(battery)}%`,
    status.charger && "on a charger",
  );
  const value = safety === "clear" ? "Clear" : `${hold ? "Held" : "Veto"}: ${safety.replaceAll("_", " ")}`;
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

function showStatus(status) {
  showTiles(
    byId("tiles"),
    [robotTile, safetyTile, linkTile, timingTile, learningTile].map((tile) => tile(status)),
  );
  const faults = new Set(Object.values(status.faults));
  if ((status.link !== "online" || status.hold) && status.why) faults.add(status.why);
  byId("faults").className = `alert ${Object.keys(status.faults).length ? "bad" : "warning"}`;
  byId("faults").hidden = !faults.size;
  setText(byId("faults"), [...faults].join("\n"));
}
