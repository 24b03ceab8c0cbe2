// The live page. Whatever comes from the run goes in through textContent, never as markup.

import { hasToken, request, setToken } from "./api.js";
import { openEditor, updateEditor } from "./editor.js";
import { duration, markOldPictures, onScreen } from "./pictures.js";

const STATE_EVERY_MS = 1000;
const OFFLINE_AFTER_MS = 4000;
const MOST_NAMED = 6;

const $ = (selector, within = document) => within.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Leaves equal text alone, so that it stays selected and is not read out again. */
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** The page's overall look, and the warning that stays at its top. */
function showHealth(health, warning = "") {
  document.body.dataset.health = health;
  document.title = warning ? `⚠ ${health} · framepipe` : "framepipe";
  $("#warning").hidden = !warning;
  setText($("#warning"), warning);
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

function countRow([name, count]) {
  const figure = (value, word) => element("span", "", element("b", "", value), ` ${word}`);
  const isZone = "occupancy" in count;
  const figures = [figure(number(count.in), "in"), figure(number(count.out), "out")];
  if (isZone) figures.unshift(figure(number(count.occupancy), "inside"));
  if (count.mean_dwell_ms) figures.push(figure(number(count.mean_dwell_ms / 1000, 1), "s a stay"));
  return element("li", isZone ? "zone" : "line", element("span", "name", name), ...figures);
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
  put(".problem", problem);
  $(".problem", card).hidden = !problem;
  $(".counts", card).replaceChildren(...Object.entries(source.counts).map(countRow));
}

function showSources({ run, sources, problem }) {
  const current = new Map(sources.map((source) => [`${run}/${source.id}`, source]));
  for (const [key, card] of cards) {
    if (current.has(key)) continue;
    onScreen.unobserve(card);
    card.remove();
    cards.delete(key);
  }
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

// ---- Events and the broker ----

function eventRow(event) {
  const deed = { cross: `crossed ${event.direction}`, enter: "entered", exit: "left" }[event.type];
  const stay = event.dwell_ms ? ` after ${number(event.dwell_ms / 1000, 1)} s` : "";
  const when = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" };
  return element(
    "li",
    event.type === "cross" ? "line" : "zone",
    element("span", "name", `${event.label} #${event.track} ${deed}`),
    element("span", "quiet", `${event.source} · ${event.name}${stay}`),
    element("time", "", new Date(event.time).toLocaleString([], when)),
  );
}

function showEvents(events) {
  $("#no-events").hidden = events.length > 0;
  $("#events").replaceChildren(...events.map(eventRow));
}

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
    showSources(state);
    showEvents(state.events);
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
