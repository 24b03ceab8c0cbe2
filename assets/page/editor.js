// Drawing a line or a zone, and saving it or giving the TOML that describes it.

import { query, withToken } from "./api.js";
import { EDGE_WARNING, hugsEdge, shapeProblem } from "./edit/shapes.js";
import { Sheet, Tools, useDrawing } from "./edit/sheet.js";
import { Actions, TableDialog, classesOf, freeName, renameNote, typed, useChanges } from "./edit/table.js";
import { alertsOn } from "./events.js";
import { usePicture } from "./live/pictures.js";
import { Choice, Field, Problem, html, useAnswer, useRef, useState } from "./ui.js";

const MAX_RULES = 1024;
const HINTS = {
  line: "Tap the line's two ends. Drag a point, or move it with the arrow keys.",
  zone: "Tap three or more corners, in order. Drag a point, or move it with the arrow keys; + adds one in a side.",
};
const ANCHORS = [["bottom", "The middle of its bottom edge"], ["center", "Its centre"]];

/** The line in an address, as in 0.5,0,0.5,1. */
export function pointsIn(text = "") {
  const parts = text.split(",").map(Number);
  return parts.length === 4 && parts.every(Number.isFinite) ? [parts.slice(0, 2), parts.slice(2)] : [];
}

function toml(kind, table) {
  // TOML's values are JSON's, except that DEL must be escaped too.
  const written = (value) =>
    Array.isArray(value) ? `[${value.map(written).join(", ")}]` : JSON.stringify(value).replaceAll("\x7f", "\\u007f");
  const keys = Object.entries(table).filter(([, value]) => value !== undefined);
  return `[[${kind}]]\n${keys.map(([key, value]) => `${key} = ${written(value)}\n`).join("")}`;
}

/** The names that this tab has given TOML for since the program started, which may be in the file by now. */
function useHandedOut(run, source) {
  const key = `drawn/${run.run}/${source.name}`;
  const [earlier] = useState(() => JSON.parse(sessionStorage[key] ?? "[]"));
  return [earlier, (name) => (sessionStorage[key] = JSON.stringify([...earlier, name]))];
}

function Toml({ text }) {
  const [field, [copied, setCopied]] = [useRef(), useState()];
  const copy = () => {
    // The clipboard API is missing on plain HTTP, which is how other machines see this page.
    field.current.select();
    if (document.execCommand("copy")) setCopied(text);
  };
  return html`<label>Paste this into the config file, then reload it
      <textarea ref=${field} rows="7" readonly spellcheck=${false} value=${text} />
    </label>
    <button class="primary" disabled=${!text} onClick=${copy}>${copied === text ? "Copied" : "Copy"}</button>`;
}

/** The live picture, or for a camera that is down the store's, unless that is from before `blur`. */
function useBackdrop(run, source, frame) {
  const live = usePicture(run, source, frame);
  const address = query("scene", { source: source.name });
  const read = async (response) => !response.headers.has("X-Before-Blur") && createImageBitmap(await response.blob());
  const { data } = useAnswer(!live.src && run.store && source.state !== "running" ? address : null, { read });
  return data ? { src: withToken(address), shape: data.width / data.height, old: "Not live" } : live;
}

function Form({ run, source, kind, saved, version, at, back }) {
  const changes = useChanges({ kind, saved, version });
  const drawing = useDrawing(kind, saved ? (saved.points ?? [saved.from, saved.to]) : pointsIn(at.line));
  const [ownName, setName] = useState(saved?.name);
  const [words, setWords] = useState(saved?.directions ?? ["", ""]);
  const [anchor, setAnchor] = useState(saved?.anchor ?? "bottom");
  const [classes, setClasses] = useState((saved?.classes ?? []).join(", "));
  const [handedOut, handOut] = useHandedOut(run, source);
  const frame = useRef();

  const { points, isFinished } = drawing;
  const taken = [...Object.keys(source.counts), ...handedOut].filter((name) => name !== saved?.name);
  const offered = useRef();
  if (!changes.isBusy) offered.current = saved?.name ?? freeName(`new-${kind}`, taken);
  const name = typed(ownName ?? "") || offered.current;
  const directions = [typed(words[0]) || "in", typed(words[1]) || "out"];
  const classList = classesOf(classes, saved?.classes);
  // Keys that have no field here stay.
  const table = {
    ...(saved ?? { name, source: source.name }),
    name,
    ...(kind === "line" ? { from: points[0], to: points[1] } : { points }),
    classes: classList.length ? classList : undefined,
    anchor: anchor === "bottom" ? undefined : anchor,
    directions: kind === "line" && `${directions}` !== "in,out" ? directions : undefined,
  };
  const thousandths = points.map((point) => point.map((part) => Math.round(part * 1000)));
  const refusal =
    (source.state === "removed" && "This camera is no longer in the run.") ||
    (!saved && run.rules + handedOut.length >= MAX_RULES && `The limit is ${MAX_RULES} lines and zones.`) ||
    (!changes.isBusy && taken.includes(name) && "A line or zone of this camera has that name.") ||
    (directions[0] === directions[1] && "The two directions need different names.") ||
    (isFinished && shapeProblem(kind, thousandths));
  const caution = isFinished && kind === "line" && hugsEdge(thousandths) && EDGE_WARNING;
  const isReady = isFinished && !refusal;
  if (isReady && !run.control) handOut(name);

  const isShared = saved && !saved.source;
  const watchers = alertsOn(run, source).filter((alert) => alert.on === saved?.name);
  const question = `Delete the ${kind} ${saved?.name}${isShared ? " from every camera? All cameras share it." : "?"}`;
  return html`<div class="bench">
    <${Sheet} drawing=${drawing} frame=${frame} picture=${useBackdrop(run, source, frame)} words=${directions} />
    <div class="fields">
      <p class="quiet">${HINTS[kind]}</p>
      ${isShared && html`<p class="question">All cameras share this ${kind}, so a change holds for all of them.</p>`}
      <${Tools} drawing=${drawing} />
      <${Field} label="Name" value=${ownName ?? name} onValue=${setName} note=${renameNote(run, saved, name)} />
      ${kind === "line" && html`<div class="pair">
        <${Field} label="Name for in" placeholder="in" value=${words[0]} onValue=${(word) => setWords([word, words[1]])} />
        <${Field} label="Name for out" placeholder="out" value=${words[1]} onValue=${(word) => setWords([words[0], word])} />
      </div>`}
      <${Field} label="Classes" value=${classes} onValue=${setClasses} placeholder="all, or: person, car" autocapitalize="none" />
      <${Choice} label="The point of a box that counts" value=${anchor} options=${ANCHORS} onValue=${setAnchor} />
      ${watchers.length > 0 && html`<small>Watched by the alert ${watchers.map((alert) => alert.name).join(" and ")}.</small>`}
      <${Problem} error=${refusal || caution} />
      ${run.control
        ? html`<${Actions} changes=${changes} canSave=${isReady} onSave=${() => changes.save(table, back)} question=${saved && question} afterDelete=${back} />`
        : html`<${Toml} text=${isReady ? toml(kind, table) : ""} />`}
    </div>
  </div>`;
}

export const RuleEditor = (form) =>
  html`<${TableDialog} Form=${Form} wide title=${`${form.name ? "Edit" : "New"} ${form.kind} on ${form.source.name}`} ...${form} />`;
