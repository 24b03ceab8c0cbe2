// Drawing a line or a zone on a source's picture, the TOML that describes it, and saving it.

import { ask } from "./api.js";
import { $, showText } from "./dom.js";
import { EDGE_WARNING, hugsEdge, shapeProblem } from "./shapes.js";

const HINTS = {
  line: "Click the line's two ends.",
  zone: "Click three or more corners, in order.",
};
const GRAB_PIXELS = 16;
const MAX_RULES = 1024;

const sheet = $("#sheet");

// Points are [x, y] in fractions of the picture. `saved` is the run's table, if it has one.
let rule = { kind: "line", name: "", card: null, points: [], saved: null };
let canSave = false;
let dragged = null;
let rulesInConfig = 0;
// What this tab has given TOML for since the program started, which may be in the file by now.
let drawn = JSON.parse(sessionStorage.drawn ?? '{"rules": []}');

/** The card of the source being drawn on, or null. */
export const editedCard = () => ($("#editor").open ? rule.card : null);

export function showInEditor(image) {
  sheet.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  $("#sheet img").src = image.src;
}

export function openEditor(kind, card, saved = null) {
  const points = !saved ? [] : (saved.points ?? [saved.from, saved.to]);
  rule = { kind, name: saved?.name ?? `new-${kind}`, card, points: [...points], saved };
  for (let count = 2; nameProblem(rule.name); count++) rule.name = `new-${kind}-${count}`;
  const where = saved && !saved.source ? "every source" : card.source.name;
  $("#editor-title").textContent = `${saved ? "Edit" : "New"} ${kind} on ${where}`;
  $("#hint").textContent = `${saved ? "" : HINTS[kind]} Drag a point to move it.`;
  $("#rule-name").value = rule.name;
  $("#rule-name").disabled = Boolean(saved);
  $("#anchor").value = saved?.anchor ?? "bottom";
  [$("#in-name").value, $("#out-name").value] = saved?.directions ?? ["", ""];
  $("#toml-title").textContent = canSave ? "In the config file" : "Paste this into the config file, then reload or restart";
  $("#copy").classList.toggle("primary", !canSave);
  $("#save").hidden = !canSave;
  $("#delete").hidden = !saved;
  $("#directions").hidden = $("#swap").hidden = kind !== "line";
  showInEditor(card.querySelector("img"));
  $("#editor").showModal();
  update();
}

function addressOf(kind, { name, source }) {
  return `${kind}s/${encodeURIComponent(name)}${source ? `?${new URLSearchParams({ source })}` : ""}`;
}

/** Opens a line or zone of the run, with all its keys. */
export async function editRule(kind, name, card) {
  try {
    const response = await ask(addressOf(kind, { name, source: card.source.name }));
    openEditor(kind, card, await response.json());
  } catch (error) {
    alert(error.message);
  }
}

/** Follows the run. After a restart, drawing goes on over the new card of the same source. */
export function updateEditor(state, cards) {
  [rulesInConfig, canSave] = [state.rules, Boolean(state.control)];
  if (state.run !== undefined && state.run !== drawn.run) drawn = { run: state.run, rules: [] };
  if (!editedCard() || rule.card.isConnected) return;
  rule.card = cards.find((card) => card.source.name === rule.card.source.name) ?? rule.card;
  sheet.dataset.old = "Not live";
  update();
}

/** A field's text, without blank ends or the halves of letters that TOML cannot hold. */
function typedIn(selector) {
  const typed = $(selector).value.replace(/^\p{White_Space}+|\p{White_Space}+$/gu, "");
  return typed.replace(/\p{Surrogate}/gu, "\ufffd");
}

const chosenName = () => rule.saved?.name ?? (typedIn("#rule-name") || rule.name);
const directions = () => [typedIn("#in-name") || "in", typedIn("#out-name") || "out"];

function nameProblem(name) {
  const { source } = rule.card;
  if (rule.saved) return "";
  if (Object.hasOwn(source.counts, name)) return "A line or zone of this source has that name.";
  const same = (earlier) => earlier.source === source.name && earlier.name === name;
  return drawn.rules.some(same) ? "You have drawn one with that name. Choose another." : "";
}

/** Why the program would refuse the finished shape. */
function problem() {
  if (!rule.card.isConnected) return "This source is no longer in the run.";
  if (!rule.saved && rulesInConfig + drawn.rules.length >= MAX_RULES) return `The limit is ${MAX_RULES} lines and zones.`;
  return nameProblem(chosenName()) || shapeProblem(rule.kind, thousandths());
}

const thousandths = () => rule.points.map((point) => point.map((part) => Math.round(part * 1000)));

/** The rule's table. Keys that the editor has no field for, and points that were not moved, stay. */
function table() {
  const { kind, card, saved } = rule;
  const unmoved = saved?.points ?? [saved?.from, saved?.to];
  const points = rule.points.map((at) => (unmoved.includes(at) ? at : at.map((part) => Math.round(part * 1000) / 1000)));
  return {
    name: chosenName(),
    source: saved ? saved.source : card.source.name,
    ...saved,
    ...(kind === "line" ? { from: points[0], to: points[1] } : { points }),
    anchor: $("#anchor").value === "bottom" ? undefined : $("#anchor").value,
    directions: kind === "line" && `${directions()}` !== "in,out" ? directions() : undefined,
  };
}

function toml() {
  // TOML's values are JSON's, except that DEL must be escaped too.
  const written = (value) =>
    Array.isArray(value) ? `[${value.map(written).join(", ")}]` : JSON.stringify(value).replaceAll("\x7f", "\\u007f");
  const keys = Object.entries(table()).filter(([, value]) => value !== undefined);
  return `[[${rule.kind}]]\n${keys.map(([key, value]) => `${key} = ${written(value)}\n`).join("")}`;
}

/** Closes the editor once the run and its file have the change. */
async function send(method, body) {
  $("#save").disabled = true;
  try {
    const { note } = await (await ask(addressOf(rule.kind, table()), { method, body })).json();
    $("#editor").close();
    if (note) alert(`The run has it, but it is not saved: ${note}.`);
  } catch (error) {
    update();
    showText($("#rule-problem"), error.message);
  }
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text;
  return made;
}

const inPixels = ([x, y]) => [x * sheet.clientWidth, y * sheet.clientHeight];

/** The words on either side of a line. Facing `to` from `from`, `in` ends on the right. */
function sideWords([[x1, y1], [x2, y2]]) {
  const unit = 30 / (Math.hypot(x2 - x1, y2 - y1) || 1);
  const word = (text, side) => {
    const x = (x1 + x2) / 2 - (y2 - y1) * unit * side * Math.max(1, 0.4 + text.length / 5);
    return shape("text", { x, y: (y1 + y2) / 2 + (x2 - x1) * unit * side }, text);
  };
  return [word(directions()[0], 1), word(directions()[1], -1)];
}

function update() {
  if (!editedCard()) return;
  const points = rule.points.map(inPixels);
  $("#sheet svg").replaceChildren(
    shape("polygon", { points: points.join(" ") }),
    ...(rule.kind === "line" && points.length === 2 ? sideWords(points) : []),
    ...points.map(([cx, cy]) => shape("circle", { cx, cy, r: 7 })),
  );
  const finished = points.length >= (rule.kind === "line" ? 2 : 3);
  const refusal = finished ? problem() : "";
  const caution = finished && rule.kind === "line" && hugsEdge(thousandths()) ? EDGE_WARNING : "";
  showText($("#rule-problem"), refusal || caution);
  $("#toml").value = finished && !refusal ? toml() : "";
  $("#copy").textContent = "Copy";
  $("#save").disabled = $("#copy").disabled = $("#swap").disabled = !$("#toml").value;
  $("#undo").disabled = points.length === 0;
}

function pointAt(event) {
  const { left, top, width, height } = sheet.getBoundingClientRect();
  const clamp = (fraction) => Math.min(1, Math.max(0, fraction));
  return [clamp((event.clientX - left) / width), clamp((event.clientY - top) / height)];
}

function isNear(a, b) {
  return Math.hypot(...inPixels([a[0] - b[0], a[1] - b[1]])) < GRAB_PIXELS;
}

sheet.onpointerdown = (event) => {
  if (event.button !== 0) return;
  const at = pointAt(event);
  const grabbed = rule.points.findIndex((point) => isNear(point, at));
  if (grabbed < 0 && rule.kind === "line" && rule.points.length === 2) return;
  dragged = grabbed < 0 ? rule.points.push(at) - 1 : grabbed;
  sheet.setPointerCapture(event.pointerId);
  update();
};
sheet.onpointermove = (event) => {
  if (dragged === null) return;
  const at = pointAt(event);
  // Dragging away from a line's only point draws the line in one stroke.
  if (rule.kind === "line" && rule.points.length === 1) {
    if (isNear(rule.points[0], at)) return;
    dragged = 1;
  }
  rule.points[dragged] = at;
  update();
};
sheet.onpointerup = sheet.onpointercancel = () => (dragged = null);
new ResizeObserver(update).observe(sheet);

$(".tools").oninput = update;
$("#save").onclick = () => send("PUT", JSON.stringify(table()));
$("#delete").onclick = () => confirm(`Delete the ${rule.kind} ${rule.name}?`) && send("DELETE");
$("#close").onclick = $("#editor").oncancel = () => {
  if ($("#toml").value && !canSave) drawn.rules.push({ source: rule.card.source.name, name: chosenName() });
  sessionStorage.drawn = JSON.stringify(drawn);
  $("#editor").close();
};
$("#undo").onclick = () => {
  rule.points.pop();
  update();
};
$("#swap").onclick = () => {
  rule.points.reverse();
  update();
};
$("#copy").onclick = () => {
  // The clipboard API is missing on plain HTTP, which is how other machines see this page.
  $("#toml").select();
  if (document.execCommand("copy")) $("#copy").textContent = "Copied";
};
