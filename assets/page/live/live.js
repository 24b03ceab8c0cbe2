// Live: every camera at once.

import { link } from "../address.js";
import { CameraForm } from "../edit/camera-form.js";
import { duration } from "../time.js";
import { Problem, html, number, unique } from "../ui.js";
import { Figures, spanName, useToday } from "./counts.js";
import { Picture } from "./pictures.js";
import { Recent } from "./recent.js";

// In pixels, as page.css lays the view out.
const [NARROWEST_TILE, ASIDE_FROM, ASIDE, ABOVE, GAP, ROW] = [160, 1000, 340, 110, 10, 23];

/** The fewest columns with which all tiles fit on the screen, or else as many as there is room for. */
function columnsFor(count, rows) {
  const width = innerWidth - 2 * GAP - (innerWidth >= ASIDE_FROM ? ASIDE : 0);
  const most = Math.max(1, Math.min(count, Math.floor(width / (NARROWEST_TILE + GAP))));
  const height = (columns) => Math.ceil(count / columns) * (((width / columns - GAP) * 9) / 16 + rows * ROW + 2 * GAP);
  let columns = 1;
  while (columns < most && height(columns) > innerHeight - ABOVE) columns++;
  return columns;
}

export function problemOf(run, { state, error, dropped_share, result_age_ms }) {
  if (state === "running") return dropped_share > 0.1 && `Dropping ${number(dropped_share * 100)}% of its frames`;
  if (state !== "stalled") return error;
  return run.problem ? "Held up by an output" : `No result for ${duration(result_age_ms)}`;
}

export const State = ({ state }) => html`<span class="pill state" data-state=${state}>${state}</span>`;

/** How many rows of counts a tile has room for. */
const mostRows = (run) => (run.sources.length > 2 ? 3 : 8);

function Tile({ run, source, day, namesSpan }) {
  const names = Object.keys(source.counts);
  const shown = names.length > mostRows(run) ? names.slice(0, mostRows(run) - 1) : names;
  return html`<a class="tile" href=${link("camera", { source: source.name })}>
    <${Picture} run=${run} source=${source} />
    <div class="bar"><h3>${source.name}</h3><${State} state=${source.state} /></div>
    <${Problem} error=${problemOf(run, source)} />
    <ul>
      ${namesSpan && names.length > 0 && html`<li class="quiet">${spanName(run, source)}</li>`}
      ${shown.map((name) => html`<li><span class="name">${name}</span><${Figures} run=${run} source=${source} name=${name} day=${day} /></li>`)}
      ${names.length > shown.length && html`<li class="quiet">and ${names.length - shown.length} more</li>`}
    </ul>
  </a>`;
}

const Empty = ({ run }) => html`<section class="card narrow">
  <h2>There is no camera yet</h2>
  ${run.control
    ? html`<p>You need its address, which starts with rtsp:// and is in its manual, and its login. Then draw a line on its picture to start counting.</p>
        <a class="button primary" href=${link("live", { edit: "source" })}>Add your first camera</a>`
    : html`<p>Add a <code>[[source]]</code> to the config file and reload it. With <code>--control</code>, you can add cameras here.</p>`}
</section>`;

export function Live({ run, at }) {
  const { data, error } = useToday(run);
  const { sources } = run;
  const form = at.edit && run.control && html`<${CameraForm} run=${run} back=${link("live")} />`;
  const spans = unique(sources.filter((source) => Object.keys(source.counts).length).map((source) => spanName(run, source)));
  const rows = Math.max(0, ...sources.map((source) => Math.min(mostRows(run), Object.keys(source.counts).length)));
  const grid = () => html`<div class="split">
    <section>
      <div class="bar">
        <h2>Cameras${spans.length === 1 && html` <span class="quiet">· counts ${spans[0][0].toLowerCase() + spans[0].slice(1)}</span>`}</h2>
        ${run.control && html`<a class="button" href=${link("live", { edit: "source" })}>Add camera</a>`}
      </div>
      <${Problem} error=${!error?.mayPass && error} />
      <div id="grid" style=${{ "--columns": columnsFor(sources.length, rows) }}>
        ${sources.map((source) => html`<${Tile} key=${source.id} run=${run} source=${source} day=${data} namesSpan=${spans.length > 1} />`)}
      </div>
    </section>
    <aside><${Recent} run=${run} /></aside>
  </div>`;
  return html`${sources.length ? grid() : html`<${Empty} run=${run} />`}${form}`;
}
