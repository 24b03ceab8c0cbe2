// Drawing a line or a zone on a source's picture, and the TOML that describes it.

const HINTS = {
  line: "Click the line's two ends. An object counts when the bottom centre of its box crosses.",
  zone: "Click three or more corners, in order. An object is inside while the bottom centre of its box is.",
};
const GRAB_PIXELS = 16;

const $ = (selector) => document.querySelector(selector);
const sheet = $("#sheet");

// Points are [x, y] in fractions of the picture.
let rule = { kind: "line", source: "", points: [] };
let dragged = null;

/** The name of the source being drawn on, or null. */
export const editing = () => ($("#editor").open ? rule.source : null);

export function showInEditor(image) {
  sheet.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  $("#sheet img").src = image.src;
}

export function openEditor(kind, source, image) {
  rule = { kind, source, points: [] };
  $("#editor-title").textContent = `New ${kind} on ${source}`;
  $("#hint").textContent = `${HINTS[kind]} Drag a point to move it.`;
  $("#rule-name").value = `new-${kind}`;
  $("#swap").hidden = kind !== "line";
  if (image.naturalWidth) showInEditor(image);
  $("#editor").showModal();
  update();
}

function toml() {
  // TOML's strings are JSON's, except that DEL must be escaped too.
  const quoted = (text) => JSON.stringify(text).replaceAll("\x7f", "\\u007f");
  const points = rule.points.map(([x, y]) => `[${x.toFixed(3)}, ${y.toFixed(3)}]`);
  const name = $("#rule-name").value.trim() || rule.kind;
  const head = `[[${rule.kind}]]\nname = ${quoted(name)}\nsource = ${quoted(rule.source)}\n`;
  if (rule.kind === "line") {
    return points.length === 2 ? `${head}from = ${points[0]}\nto = ${points[1]}\n` : "";
  }
  return points.length >= 3 ? `${head}points = [${points.join(", ")}]\n` : "";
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
  const points = rule.points.map(inPixels);
  $("#sheet svg").replaceChildren(
    shape("polygon", { points: points.join(" ") }),
    ...(rule.kind === "line" && points.length === 2 ? sideWords(points) : []),
    ...points.map(([cx, cy]) => shape("circle", { cx, cy, r: 7 })),
  );
  $("#toml").value = toml();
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
  const at = pointAt(event);
  dragged = rule.points.findIndex((point) => isNear(point, at));
  if (dragged < 0) {
    if (rule.kind === "line" && rule.points.length === 2) rule.points = [];
    dragged = rule.points.push(at) - 1;
  }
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
$("#close").onclick = () => $("#editor").close();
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
