// The live page: the sources, the events, and keeping up with the run.

import { showAlerts } from "./alerts.js";
import { hasToken, request, setToken } from "./api.js";
import { showChart } from "./chart.js";
import { $, element, number, setText, showRows, showText, sleep } from "./dom.js";
import { editRule, openEditor, updateEditor } from "./editor.js";
import { directionName, showEvents } from "./events.js";
import { duration, markOldPictures, onScreen } from "./pictures.js";

const STATE_EVERY_MS = 1000;
const OFFLINE_AFTER_MS = 4000;
const MOST_NAMED = 6;

/** The page's overall look, and the warning that stays at its top. */
function showHealth(health, warning = "") {
  document.body.dataset.health = health;
  document.title = warning ? `⚠ ${health} · framepipe` : "framepipe";
  showText($("#warning"), warning);
}

// ---- Sources ----

// By run and source, so that a restart keeps no picture of the run before.
const cards = new Map();

function makeCard(name) {
  const card = $("#source").content.firstElementChild.cloneNode(true);
  $("h2", card).textContent = name;
  $("img", card).alt = `What ${name} sees`;
  for (const button of card.querySelectorAll("[data-draw]")) {
    button.onclick = () => {
      openEditor(button.dataset.draw, card);
      markOldPictures();
    };
  }
  onScreen.observe(card);
  return card;
}

function countRow(card, [name, count]) {
  const kind = "occupancy" in count ? "zone" : "line";
  const edit = element("button", "edit", "Edit");
  edit.ariaLabel = `Edit ${name}`;
  edit.onclick = () => editRule(kind, name, card).then(markOldPictures);
  return element("li", kind, element("span", "name", name), element("span", "figures"), edit);
}

function showCounts(card) {
  const [list, counts] = [$(".counts", card), Object.entries(card.source.counts)];
  showRows(list, counts, ([name, count]) => `${"occupancy" in count} ${name}`, (it) => countRow(card, it));
  counts.forEach(([name, count], index) => {
    const figure = (value, word) => element("span", "", element("b", "", value), ` ${word}`);
    const figures = ["in", "out"].map((way) => figure(number(count[way]), directionName(card.source, name, way)));
    if ("occupancy" in count) figures.unshift(figure(number(count.occupancy), "inside"));
    if (count.mean_dwell_ms) figures.push(figure(number(count.mean_dwell_ms / 1000, 1), "s a stay"));
    $(".figures", list.children[index]).replaceChildren(...figures);
    $(".edit", list.children[index]).disabled = !card.takenAt;
  });
}

function showState(card, state) {
  card.dataset.state = $(".state", card).dataset.state = state;
  setText($(".state", card), state);
}

function problemOf({ state, error, dropped_share, result_age_ms }, outputIsBlocked) {
  if (state === "running") {
    return dropped_share > 0.1 ? `Dropping ${number(dropped_share * 100)}% of its frames` : "";
  }
  if (state !== "stalled") return error ?? "";
  return outputIsBlocked ? "Held up by an output" : `No result for ${duration(result_age_ms)}`;
}

function showSource(card, source, problem) {
  const put = (selector, text) => setText($(selector, card), text);
  card.source = source;
  showState(card, source.state);
  put(".fps", number(source.fps, 1));
  put(".latency", source.latency_ms === null ? "–" : `${number(source.latency_ms, 1)} ms`);
  put(".dropped", number(source.dropped));
  put(".reconnects", number(source.reconnects));
  for (const key of ["skipped", "deferred_crops"]) {
    put(`.${key}`, number(source[key]));
    $(`.${key}`, card).parentElement.hidden = !source[key];
  }
  showText($(".problem", card), problem);
  showCounts(card);
}

function showSources({ run, sources, problem }) {
  const current = new Map(sources.map((source) => [`${run}/${source.id}`, source]));
  for (const [key, card] of cards) {
    if (current.has(key)) continue;
    onScreen.unobserve(card);
    card.remove();
    cards.delete(key);
  }
  $("#no-sources").hidden = sources.length > 0;
  for (const [key, source] of current) {
    if (!cards.has(key)) cards.set(key, $("#sources").appendChild(makeCard(source.name)));
    showSource(cards.get(key), source, problemOf(source, Boolean(problem)));
  }
}

function showOverview({ sources, problem }) {
  const running = sources.filter((source) => source.state === "running").length;
  const fps = number(sources.reduce((sum, source) => sum + source.fps, 0));
  setText($("#overview"), `${running} of ${sources.length} running · ${fps} frames/s`);
  const down = sources.filter((source) => !["running", "ended"].includes(source.state));
  const names = down.slice(0, MOST_NAMED).map((source) => `${source.name} (${source.state})`);
  if (down.length > MOST_NAMED) names.push(`and ${down.length - MOST_NAMED} more`);
  if (problem) showHealth("down", problem);
  else if (down.length) showHealth(running ? "degraded" : "down", `Down: ${names.join(", ")}`);
  else showHealth("ok");
}

// ---- The broker ----

function showBroker(mqtt) {
  const pill = $("#broker");
  pill.hidden = !mqtt;
  if (!mqtt) return;
  pill.dataset.state = mqtt.connected && !mqtt.lost ? "running" : "reconnecting";
  const state = mqtt.connected ? "connected" : `away · ${number(mqtt.queued)} waiting`;
  pill.textContent = `MQTT ${state}${mqtt.lost ? ` · ${number(mqtt.lost)} lost` : ""}`;
}

// ---- Keeping up with the run ----

let answeredAt = Date.now();

function showOffline() {
  const since = new Date(answeredAt).toLocaleTimeString([], { hourCycle: "h23" });
  showHealth("offline", `Offline: no answer since ${since}. Nothing below is current.`);
  setText($("#overview"), "The run has ended or cannot be reached. Trying again…");
  $("#broker").hidden = true;
  for (const card of cards.values()) {
    showState(card, "offline");
    for (const figure of card.querySelectorAll(".fps, .latency")) setText(figure, "–");
  }
}

/** A frozen program refuses nothing, so silence is what tells. */
function checkAges() {
  if (!document.hidden && Date.now() - answeredAt > OFFLINE_AFTER_MS) showOffline();
  markOldPictures();
}

async function refresh() {
  try {
    const response = await request("state", 2 * OFFLINE_AFTER_MS);
    const locked = response.status === 401;
    if (!locked && !response.ok) throw new Error(response.statusText);
    const state = locked ? { sources: [], events: [] } : await response.json();
    answeredAt = Date.now();
    $("#sign-in").hidden = !locked;
    $("#wrong-token").hidden = !hasToken();
    $("main").hidden = locked;
    document.body.classList.toggle("control", Boolean(state.control));
    showSources(state);
    showEvents(state);
    showAlerts(state);
    showChart(state);
    showBroker(state.mqtt);
    updateEditor(state, [...cards.values()]);
    if (locked) {
      showHealth("unknown");
      setText($("#overview"), "");
    } else {
      showOverview(state);
    }
  } catch {
    showOffline();
  }
  markOldPictures();
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken($("#token").value);
  refresh();
};
document.onvisibilitychange = () => {
  checkAges();
  if (!document.hidden) refresh();
};

setInterval(checkAges, 250);
for (;;) {
  if (!document.hidden) await refresh();
  await sleep(STATE_EVERY_MS);
}
