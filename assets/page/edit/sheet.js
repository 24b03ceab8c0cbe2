// Drawing a line or a zone over a picture, by pointer or keyboard. Points are [x, y] in fractions.

import { html, percent, useRef, useState } from "../ui.js";

const STROKE_PIXELS = 16;
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STARTS = { line: [[0.5, 0.1], [0.5, 0.9]], zone: [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7]] };

const onSheet = (point) => point.map((part) => Math.round(Math.min(1, Math.max(0, part)) * 1000) / 1000);
const middle = (a, b) => onSheet([(a[0] + b[0]) / 2, (a[1] + b[1]) / 2]);
const place = ([x, y]) => ({ left: percent(x), top: percent(y) });
const spliced = (list, index, count, ...added) => [...list.slice(0, index), ...added, ...list.slice(index + count)];

/** A drawing's `points`. `change` makes a step that `undo` takes back, and `adjust` goes on with that step. */
export function useDrawing(kind, first = []) {
  const [steps, setSteps] = useState([first]);
  const [chosen, choose] = useState(null);
  const points = steps.at(-1);
  const change = (points) => setSteps((steps) => [...steps, points]);
  return {
    kind, points, change, chosen, choose,
    isFinished: points.length >= (kind === "line" ? 2 : 3),
    adjust: (points) => setSteps((steps) => [...steps.slice(0, -1), points]),
    undo: steps.length > 1 && (() => setSteps(steps.slice(0, -1))),
    removeChosen: kind === "zone" && points.length > 3 && points[chosen] && (() => (change(spliced(points, chosen, 1)), choose(null))),
  };
}

export const Tools = ({ drawing: { kind, points, change, undo, removeChosen } }) => html`<div class="buttons">
  <button disabled=${!undo} onClick=${undo || null}>Undo</button>
  ${!points.length && html`<button onClick=${() => change(STARTS[kind])}>Start from the middle</button>`}
  ${kind === "line" && points.length === 2 && html`<button onClick=${() => change([points[1], points[0]])}>Swap in and out</button>`}
  ${kind === "zone" && points.length > 0 && html`<button disabled=${!removeChosen} onClick=${removeChosen || null}>Remove corner</button>`}
</div>`;

/** The words on either side of a line. Facing `to` from `from`, `in` ends on the right. */
function sideWords([from, to], shape, words) {
  const angle = Math.atan2(to[1] - from[1], (to[0] - from[0]) * shape);
  return [1, -1].map((side, index) => {
    const [x, y] = [-Math.sin(angle) * side, Math.cos(angle) * side];
    const translate = `calc(${50 * x - 50}% + ${12 * x}px) calc(${50 * y - 50}% + ${12 * y}px)`;
    return html`<span class="word" style=${{ ...place(middle(from, to)), translate }}>${words[index]}</span>`;
  });
}

export function Sheet({ drawing, frame, picture: { src, old, shape = 16 / 9 }, words = ["in", "out"] }) {
  const { kind, points, change, adjust, choose } = drawing;
  const drag = useRef(null);
  const pointAt = (event) => {
    const { left, top, width, height } = frame.current.getBoundingClientRect();
    return onSheet([(event.clientX - left) / width, (event.clientY - top) / height]);
  };
  const withCornerAfter = (index) => spliced(points, index + 1, 0, middle(points[index], points[(index + 1) % points.length]));
  const press = (event) => {
    const { point, after } = event.target.dataset;
    if (event.button !== 0 || (!point && kind === "line" && points.length === 2)) return;
    const index = point ? Number(point) : after ? Number(after) + 1 : points.length;
    const held = point ? points : after ? withCornerAfter(index - 1) : [...points, pointAt(event)];
    if (!point) change(held);
    drag.current = { index, held, isStep: !point, x: event.clientX, y: event.clientY };
    choose(index);
    frame.current.setPointerCapture(event.pointerId);
  };
  const move = (event) => {
    if (!drag.current) return;
    const { index, held, isStep, x, y } = drag.current;
    // Dragging away from a line's only point draws the line in one stroke.
    const isStroke = kind === "line" && held.length === 1;
    if (Math.hypot(event.clientX - x, event.clientY - y) < (isStroke ? STROKE_PIXELS : isStep ? 0 : 3)) return;
    (isStep ? adjust : change)(spliced(held, isStroke ? 1 : index, 1, pointAt(event)));
    drag.current.isStep = true;
  };
  const release = () => (drag.current = null);
  const type = (event, index) => {
    if (["Delete", "Backspace"].includes(event.key) && drawing.removeChosen) drawing.removeChosen();
    if (!STEPS[event.key]) return;
    event.preventDefault();
    const moved = points[index].map((part, axis) => part + STEPS[event.key][axis] * (event.shiftKey ? 0.001 : 0.01));
    change(spliced(points, index, 1, onSheet(moved)));
  };
  return html`<div class="sheet" ref=${frame} data-old=${old} style=${{ "--shape": shape }}
    onPointerDown=${press} onPointerMove=${move} onPointerUp=${release} onPointerCancel=${release}>
    ${src ? html`<img src=${src} alt="The camera's picture" draggable=${false} />` : html`<span class="quiet">No picture yet</span>`}
    <svg viewBox="0 0 1 1" preserveAspectRatio="none"><polygon points=${points.join(" ")} /></svg>
    ${kind === "line" && points.length === 2 && sideWords(points, shape, words)}
    ${kind === "zone" && points.length > 2 && points.map((point, index) => html`<button class="between" data-after=${index}
      aria-label=${`Add a corner after ${index + 1}`} style=${place(middle(point, points[(index + 1) % points.length]))}
      onClick=${(event) => event.detail === 0 && change(withCornerAfter(index))} />`)}
    ${points.map((point, index) => html`<button class=${index === drawing.chosen ? "point chosen" : "point"} data-point=${index}
      aria-label=${`Point ${index + 1}`} style=${place(point)} onFocus=${() => choose(index)} onKeyDown=${(event) => type(event, index)} />`)}
  </div>`;
}
