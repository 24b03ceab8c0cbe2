// The live page. Whatever comes from the run goes in through textContent, never as markup.

import { editing, openEditor, showInEditor } from "./editor.js";

const STATE_EVERY_MS = 1000;
// A browser opens six connections to a host; the figures need one of them.
const PICTURES_AT_ONCE = 4;

const $ = (selector, within = document) => within.querySelector(selector);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function request(path) {
  const headers = sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  return fetch(path, { headers, signal: AbortSignal.timeout(20000) });
}

// ---- Sources ----

const cards = new Map();
const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.isOnScreen = isIntersecting;
});

function makeCard(name) {
  const card = $("#source").content.firstElementChild.cloneNode(true);
  $("h2", card).textContent = name;
  $("img", card).alt = `What ${name} sees`;
  for (const button of card.querySelectorAll("[data-draw]")) {
    button.onclick = () => openEditor(button.dataset.draw, name, $("img", card));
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

function showSource(source) {
  const card = cards.get(source.name);
  const put = (selector, text) => ($(selector, card).textContent = text);
  card.dataset.state = $(".state", card).dataset.state = source.state;
  put(".state", source.state);
  put(".fps", number(source.fps, 1));
  put(".latency", source.latency_ms === null ? "–" : `${number(source.latency_ms, 1)} ms`);
  put(".dropped", number(source.dropped));
  put(".reconnects", number(source.reconnects));
  put(".problem", source.error ?? "");
  $(".problem", card).hidden = !source.error || source.state === "running";
  $(".counts", card).replaceChildren(...Object.entries(source.counts).map(countRow));
}

function showSources(sources) {
  const names = sources.map((source) => source.name);
  // The run may have been restarted with other sources.
  if (JSON.stringify(names) !== JSON.stringify([...cards.keys()])) {
    onScreen.disconnect();
    cards.clear();
    for (const name of names) cards.set(name, makeCard(name));
    $("#sources").replaceChildren(...cards.values());
  }
  sources.forEach(showSource);
  const running = sources.filter((source) => source.state === "running").length;
  const fps = number(sources.reduce((sum, source) => sum + source.fps, 0));
  $("#overview").textContent = `${running} of ${sources.length} running · ${fps} frames/s`;
}

// ---- Events and the broker ----

function eventRow(event) {
  const deed = { cross: `crossed ${event.direction}`, enter: "entered", exit: "left" }[event.type];
  const stay = event.dwell_ms ? ` after ${number(event.dwell_ms / 1000, 1)} s` : "";
  return element(
    "li",
    event.type === "cross" ? "line" : "zone",
    element("span", "name", `${event.label} #${event.track} ${deed}`),
    element("time", "", new Date(event.time).toLocaleTimeString([], { hourCycle: "h23" })),
    element("span", "quiet", `${event.source} · ${event.name}${stay}`),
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
  pill.dataset.state = mqtt.connected ? "running" : "reconnecting";
  const state = mqtt.connected ? "connected" : `away · ${number(mqtt.queued)} waiting`;
  pill.textContent = `MQTT ${state}${mqtt.lost ? ` · ${number(mqtt.lost)} lost` : ""}`;
}

async function refresh() {
  try {
    const response = await request("state");
    const locked = response.status === 401;
    $("#sign-in").hidden = !locked;
    $("#wrong-token").hidden = !sessionStorage.token;
    $("main").hidden = locked;
    document.body.classList.remove("offline");
    if (locked) {
      $("#overview").textContent = "";
      return;
    }
    const state = await response.json();
    showSources(state.sources);
    showEvents(state.events);
    showBroker(state.mqtt);
  } catch {
    document.body.classList.add("offline");
    $("#overview").textContent = "The run has ended or cannot be reached. Trying again…";
  }
}

// ---- Pictures: asked for one at a time, and only for what is on the screen ----

function nextToFetch() {
  if (document.hidden || document.body.classList.contains("offline")) return undefined;
  const watched = ([name, card]) => (editing() === null ? card.isOnScreen : editing() === name);
  const due = ([, card]) => card.dataset.state === "running" && !card.isFetching;
  const waiting = [...cards].filter(watched).filter(due);
  return waiting.sort(([, a], [, b]) => (a.fetchedAt ?? 0) - (b.fetchedAt ?? 0))[0];
}

async function fetchPicture(name, card) {
  const frame = editing() === name ? $("#sheet") : $(".picture", card);
  const size = Math.min(1280, Math.round(frame.clientWidth * Math.min(devicePixelRatio, 2)));
  const response = await request(`picture?${new URLSearchParams({ source: name, size })}`);
  if (response.status !== 200) throw new Error("no picture");
  const image = $("img", card);
  const previous = image.src;
  image.src = URL.createObjectURL(await response.blob());
  await image.decode().finally(() => URL.revokeObjectURL(previous));
  image.hidden = false;
  for (const button of card.querySelectorAll("[data-draw]")) button.disabled = false;
  if (editing() === name) showInEditor(image);
}

async function keepFetchingPictures() {
  for (;;) {
    const [name, card] = nextToFetch() ?? [];
    if (!card) {
      await sleep(100);
      continue;
    }
    card.isFetching = true;
    await fetchPicture(name, card).catch(() => sleep(500));
    Object.assign(card, { isFetching: false, fetchedAt: performance.now() });
  }
}

// ---- Start ----

// A token in the address is kept for this tab, and taken out of the address bar and the history.
const tokenInAddress = new URLSearchParams(location.search).get("token");
if (tokenInAddress) {
  sessionStorage.token = tokenInAddress;
  history.replaceState(null, "", location.pathname);
}
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  // A header takes only these letters, and so does a token.
  sessionStorage.token = $("#token").value.trim().replace(/[^!-~]/g, "?");
  refresh();
};

for (let lane = 0; lane < PICTURES_AT_ONCE; lane++) keepFetchingPictures();
for (;;) {
  if (!document.hidden) await refresh();
  await sleep(STATE_EVERY_MS);
}
