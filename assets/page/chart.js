// The store's counts of the last day or week, as bars and as a CSV file.

import { ask } from "./api.js";
import { $, element, number, showRows, showText } from "./dom.js";

const REFRESH_MS = 15000;
const HOUR_MS = 3600000;
// By the number of days. A label is cut from the period's start, so it is the cameras' local time.
const SPANS = {
  1: { every: "1h", length: HOUR_MS, label: (start) => start.slice(11, 16) },
  7: { every: "1d", length: 24 * HOUR_MS, label: (start) => weekday(start.slice(0, 10)) },
};
// A period counts as watched in spite of a reconnect, or of the store's last second.
const WATCHED = 0.98;

const weekday = (date) => new Date(date).toLocaleDateString([], { weekday: "short", timeZone: "UTC" });
const choice = $("#series");
let days = 1;
let report = { rows: [] };
let dueAt = 0;

/** The rows in groups, in the order in which the groups first appear. */
function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
  return groups;
}

function periodColumn(rows, highest) {
  const [{ start, coverage }] = rows;
  const passed = Math.min(1, (Date.parse(report.now) - Date.parse(start)) / SPANS[days].length);
  const bars = rows.map(({ count }, index) => {
    const bar = element("i", `way${index}`);
    bar.style.height = `${(100 * count) / highest}%`;
    return bar;
  });
  const isWatched = coverage >= passed - (1 - WATCHED);
  const column = element("li", isWatched ? "" : "unwatched", element("span", "bars", ...bars), element("small", "", SPANS[days].label(start)));
  const counts = rows.map(({ count, direction }) => `${number(count)} ${direction}`).join(", ");
  const watched = isWatched ? "" : `; watched ${number((100 * coverage) / passed)}% of the time`;
  column.title = column.ariaLabel = `${SPANS[days].label(start)}: ${counts}${watched}`;
  column.onpointerenter = column.onclick = () => showText($("#chart-note"), column.title);
  return column;
}

function draw() {
  const isAlert = (row) => row.direction === "alert";
  const alertsLast = [...report.rows].sort((a, b) => isAlert(a) - isAlert(b));
  const all = grouped(alertsLast, (row) => JSON.stringify([row.source, row.name, isAlert(row)]));
  const option = ([key, [row]]) => new Option(`${row.source} · ${row.name}${isAlert(row) ? " (alert)" : ""}`, key);
  showRows(choice, [...all], ([key]) => key, option);
  const rows = all.get(choice.value) ?? [];
  const highest = rows.reduce((most, row) => Math.max(most, row.count), 1);
  const periods = [...grouped(rows, (row) => row.start).values()];
  choice.hidden = $("#chart").hidden = rows.length === 0;
  $("#chart").dataset.highest = number(highest);
  $("#chart").dataset.days = days;
  $("#chart").replaceChildren(...periods.map((period) => periodColumn(period, highest)));
  const totals = [...grouped(rows, (row) => row.direction)].map(([direction, rows], index) => {
    const total = rows.reduce((sum, row) => sum + row.count, 0);
    return element("li", "", element("i", `way${index}`), element("b", "", number(total)), ` ${direction}`);
  });
  if ($("#chart .unwatched")) totals.push(element("li", "", element("i", "unwatched"), "not watched all the time"));
  $("#legend").replaceChildren(...totals);
  showText($("#chart-note"), rows.length ? "Point at a bar for its counts." : "Nothing is counted yet.");
}

async function load() {
  const asked = days;
  dueAt = Infinity;
  try {
    const answer = await (await ask(`report?days=${days}&every=${SPANS[days].every}`)).json();
    if (asked !== days) return;
    report = answer;
    draw();
  } catch (error) {
    showText($("#chart-note"), error.message);
  }
  dueAt = Date.now() + (report.rows.length ? REFRESH_MS : 0);
}

export function showChart({ store }) {
  $("#history").hidden = !store;
  if (store && Date.now() >= dueAt) load();
}

choice.onchange = draw;
for (const button of document.querySelectorAll("[data-days]")) {
  button.onclick = () => {
    days = Number(button.dataset.days);
    for (const other of document.querySelectorAll("[data-days]")) other.ariaPressed = other === button;
    load();
  };
}
$("#download").onclick = async () => {
  try {
    const href = URL.createObjectURL(await (await ask(`report.csv?days=${days}&every=1h&by=class`)).blob());
    Object.assign(document.createElement("a"), { href, download: "counts.csv" }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    showText($("#chart-note"), error.message);
  }
};
