// Drawing a line or a zone on a source's picture, and the TOML that describes it.

import { EDGE_WARNING, hugsEdge, shapeProblem } from "./shapes.js";

const HINTS = {
  line: "Click the line's two ends. An object counts when the bottom centre of its box crosses.",
  zone: "Click three or more corners, in order. An object is inside while the bottom centre of its box is.",
};
const GRAB_PIXELS = 16;
const MAX_RULES = 1024;

const $ = (selector) => document.querySelector(selector);
const sheet = $("#sheet");

// Points are [x, y] in fractions of the picture.
let rule = { kind: "line", name: "", card: null, points: [] };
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

export function openEditor(kind, card) {
  rule = { kind, name: `new-${kind}`, card, points: [] };
  for (let count = 2; nameProblem(rule.name); count++) rule.name = `new-${kind}-${count}`;
  $("#editor-title").textContent = `New ${kind} on ${card.source.name}`;
  $("#hint").textContent = `${HINTS[kind]} Drag a point to move it.`;
  $("#rule-name").value = rule.name;
  $("#swap").hidden = kind !== "line";
  showInEditor(card.querySelector("img"));
  $("#editor").showModal();
  update();
}

/** Follows the run. After a restart, drawing goes on over the new card of the same source. */
export function updateEditor(state, cards) {
  rulesInConfig = state.rules;
  if (state.run !== undefined && state.run !== drawn.run) drawn = { run: state.run, rules: [] };
  if (!editedCard() || rule.card.isConnected) return;
  rule.card = cards.find((card) => card.source.name === rule.card.source.name) ?? rule.card;
  sheet.dataset.old = "Not live";
  update();
}

/** Without blank ends or the halves of letters that TOML cannot hold. */
function chosenName() {
  const typed = $("#rule-name").value.replace(/^\p{White_Space}+|\p{White_Space}+$/gu, "");
  return typed.replace(/\p{Surrogate}/gu, "\ufffd") || rule.name;
}

function nameProblem(name) {
  const { source } = rule.card;
  if (Object.hasOwn(source.counts, name)) return "A line or zone of this source has that name.";
  const same = (earlier) => earlier.source === source.name && earlier.name === name;
  return drawn.rules.some(same) ? "You have drawn one with that name. Choose another." : "";
}

/** Why the program would refuse the finished shape. */
function problem() {
  if (!rule.card.isConnected) return "This source is no longer in the run.";
  if (rulesInConfig + drawn.rules.length >= MAX_RULES) return `The limit is ${MAX_RULES} lines and zones.`;
  return nameProblem(chosenName()) || shapeProblem(rule.kind, thousandths());
}

const thousandths = () => rule.points.map((point) => point.map((part) => Math.round(part * 1000)));

function toml() {
  // TOML's strings are JSON's, except that DEL must be escaped too.
  const quoted = (text) => JSON.stringify(text).replaceAll("\x7f", "\\u007f");
  const points = thousandths().map((point) => `[${point.map((part) => (part / 1000).toFixed(3)).join(", ")}]`);
  const head = `[[${rule.kind}]]\nname = ${quoted(chosenName())}\nsource = ${quoted(rule.card.source.name)}\n`;
  if (rule.kind === "line") return `${head}from = ${points[0]}\nto = ${points[1]}\n`;
  return `${head}points = [${points.join(", ")}]\n`;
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
    const x = (x1 + x2) / 2 - (y2 - y1) * unit * side;
    return shape("text", { x, y: (y1 + y2) / 2 + (x2 - x1) * unit * side }, text);
  };
  return [word("in", 1), word("out", -1)];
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
  $("#rule-problem").textContent = refusal || caution;
  $("#rule-problem").hidden = !(refusal || caution);
  $("#toml").value = finished && !refusal ? toml() : "";
  $("#copy").textContent = "Copy";
  $("#copy").disabled = $("#swap").disabled = !$("#toml").value;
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

$("#rule-name").oninput = update;
$("#close").onclick = $("#editor").oncancel = () => {
  if ($("#toml").value) drawn.rules.push({ source: rule.card.source.name, name: chosenName() });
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
