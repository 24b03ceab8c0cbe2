// One camera, large, with its counts and what is set up on it.

import { link } from "../address.js";
import { AlertForm } from "../edit/alert-form.js";
import { CameraForm } from "../edit/camera-form.js";
import { RuleEditor } from "../editor.js";
import { alertsOn } from "../events.js";
import { addDays, dayName, today } from "../time.js";
import { Problem, html, number, useRef } from "../ui.js";
import { Figures, hasDays, spanName, useLastWeek, useToday } from "./counts.js";
import { State, problemOf } from "./live.js";
import { Picture } from "./pictures.js";
import { Recent } from "./recent.js";

const FORMS = new Map([["source", CameraForm], ["line", RuleEditor], ["zone", RuleEditor], ["alert", AlertForm]]);

const editing = (source, edit, name) => link("camera", { source: source.name, edit, name });

const EditLink = ({ run, source, kind, name }) =>
  run.control && html`<a class="button" aria-label=${`Edit ${name}`} href=${editing(source, kind, name)}>Edit</a>`;

function Counts({ run, source }) {
  const [day, lastWeek] = [useToday(run).data, useLastWeek(run, source).data];
  const before = (name) => {
    const rows = lastWeek?.rows.filter((row) => row.source === source.name && row.name === name && row.direction !== "alert");
    if (!rows?.some((row) => row.coverage > 0)) return null;
    const counts = rows.map((row) => `${number(row.count)} ${row.direction}`).join(", ");
    return html`<small>Last ${dayName(addDays(today(), -7), { weekday: "long" })} by this time: ${counts}</small>`;
  };
  return html`<section class="card" id="counts">
    <div class="bar">
      <h2>${spanName(run, source)}</h2>
      ${hasDays(run, source) && html`<a class="button" href=${link("reports", { source: source.name })}>Reports</a>`}
    </div>
    ${!Object.keys(source.counts).length && html`<p class="quiet">A line counts who crosses it, and a zone who is in it.</p>`}
    <ul class="rows">
      ${Object.entries(source.counts).map(([name, count]) => html`<li key=${name}>
        <span class="about">
          <span class="name">${name}</span>
          <${Figures} run=${run} source=${source} name=${name} day=${day} />
          ${before(name)}
        </span>
        <${EditLink} run=${run} source=${source} kind=${"occupancy" in count ? "zone" : "line"} name=${name} />
      </li>`)}
    </ul>
    <div class="buttons">
      <a class="button" href=${editing(source, "line")}>Draw line</a>
      <a class="button" href=${editing(source, "zone")}>Draw zone</a>
    </div>
  </section>`;
}

function Alerts({ run, source }) {
  const alerts = alertsOn(run, source);
  const canAdd = run.control && Object.keys(source.counts).length > 0;
  return (canAdd || alerts.length > 0) && html`<section class="card" id="alert-rules">
    <div class="bar"><h2>Alerts</h2>${canAdd && html`<a class="button" href=${editing(source, "alert")}>Add alert</a>`}</div>
    <ul class="rows">
      ${alerts.map(({ name, on }) => html`<li key=${name}>
        <span class="about"><b>${name}</b><small>watches ${on}</small></span>
        <${EditLink} run=${run} source=${source} kind="alert" name=${name} />
      </li>`)}
    </ul>
  </section>`;
}

function Details({ source }) {
  const isCurrent = source.state !== "offline";
  const figures = [
    ["Frames/s", isCurrent ? number(source.fps, 1) : "–"],
    ["Latency", isCurrent && source.latency_ms !== null ? `${number(source.latency_ms, 1)} ms` : "–"],
    ["Dropped", number(source.dropped)],
    source.skipped && ["Skipped", number(source.skipped)],
    source.deferred_crops && ["Crops put off", number(source.deferred_crops)],
    ["Reconnects", number(source.reconnects)],
  ];
  return html`<details class="card">
    <summary>Speed and latency</summary>
    <dl>${figures.filter(Boolean).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>
  </details>`;
}

export function Camera({ run, at }) {
  // An open form outlives its camera, so that a restart loses no drawing.
  const last = useRef();
  const present = run.sources.find((source) => source.name === at.source);
  last.current = present ?? (last.current?.name === at.source ? { ...last.current, state: "removed" } : undefined);
  const [source, Form] = [last.current, FORMS.get(at.edit)];
  const view = () => html`<div class="split">
    <section id="camera">
      <div class="bar">
        <a class="button" href=${link("live")} aria-label="All cameras">←</a>
        <h2>${source.name}</h2>
        <${State} state=${source.state} />
        ${run.control && html`<a class="button" href=${editing(source, "source")}>Edit camera</a>`}
      </div>
      <${Problem} error=${problemOf(run, source)} />
      <${Picture} run=${run} source=${source} />
    </section>
    <aside>
      <${Counts} run=${run} source=${source} />
      <${Alerts} run=${run} source=${source} />
      <${Details} source=${source} />
      <${Recent} run=${run} source=${source.name} />
    </aside>
  </div>`;
  return html`
    ${present ? view() : html`<section class="card narrow late"><p>The run has no camera named ${at.source}.</p><a class="button" href=${link("live")}>All cameras</a></section>`}
    ${source && Form && html`<${Form} key=${location.hash} run=${run} source=${source} kind=${at.edit} name=${at.name} at=${at} back=${editing(source)} />`}
  `;
}
