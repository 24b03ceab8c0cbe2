// The heat map and the paths of one camera, and what a new line over them would have counted.

import { changed, go, link } from "../address.js";
import { query } from "../api.js";
import { pointsIn } from "../editor.js";
import { Sheet, Tools, useDrawing } from "../edit/sheet.js";
import { Choice, Download, Pending, Tabs, html, number, useAnswer, useEffect, useRef } from "../ui.js";
import { Chart } from "./chart.js";

// A line that is being dragged is not counted until it rests.
const REST_MS = 300;

function Trial({ run, at, asked }) {
  const { data, error } = useAnswer(query("report", { ...asked, line: at.line }));
  const canKeep = run.sources.some((source) => source.name === asked.source);
  if (!data) return html`<${Pending} error=${error} />`;
  return html`<div id="trial">
    <h3>This line would have counted</h3>
    ${data.rows.length ? html`<${Chart} report=${data} rows=${data.rows} isNarrow />` : html`<p class="quiet">Nothing: no paths were stored in this time.</p>`}
    <div class="buttons">
      ${canKeep && html`<a class="button primary" href=${link("camera", { source: asked.source, edit: "line", line: at.line })}>Keep this line</a>`}
      <code>--line ${at.line}</code>
    </div>
  </div>`;
}

function Drawn({ run, at, asked, picture }) {
  const drawing = useDrawing("line", pointsIn(at.line));
  const line = drawing.isFinished ? drawing.points.join() : "";
  useEffect(() => {
    const timer = setTimeout(() => line !== (at.line ?? "") && location.replace(changed({ line })), REST_MS);
    return () => clearTimeout(timer);
  }, [line, at.line]);
  return html`<div class="bench">
    <${Sheet} drawing=${drawing} frame=${useRef()} picture=${picture} />
    <div class="fields">
      <p class="quiet">Tap the two ends of a line to see what it would have counted.</p>
      <${Tools} drawing=${drawing} />
      ${at.line && html`<${Trial} run=${run} at=${at} asked=${asked} />`}
    </div>
  </div>`;
}

export function PathMap({ run, at, asked: all, sources, fileName }) {
  const source = all.source ?? (sources.includes(at.camera) ? at.camera : sources[0]);
  const [asked, layer, isTrying] = [{ ...all, source }, at.layer === "heatmap" ? "heatmap" : "paths", Boolean(at.try)];
  const address = query(`${layer}.jpg`, asked);
  const read = async (response) => {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()) });
    await image.decode();
    return { src: image.src, shape: image.naturalWidth / image.naturalHeight, stills: Number(response.headers.get("X-Stills")) };
  };
  const { data, error } = useAnswer(address, { read });
  useEffect(() => () => URL.revokeObjectURL(data?.src), [data]);
  const tabs = [["Paths", "paths"], ["Heat map", "heatmap"]].map(([text, own]) => [text, changed({ layer: own }), own === layer]);
  return html`<section class="card" id="map">
    <div class="bar wraps">
      <${Tabs} label="Map" tabs=${tabs} />
      ${!all.source && sources.length > 1 && html`<${Choice} label="Map of" value=${source} options=${sources} onValue=${(camera) => go({ camera, line: "" })} />`}
      ${data && html`<div class="buttons">
        <a class="button" href=${changed({ try: isTrying ? "" : "line", line: "" })}>${isTrying ? "Remove the line" : "Try a line"}</a>
        <${Download} address=${address} name=${fileName(layer, "jpg", source)}>Download picture<//>
      </div>`}
    </div>
    ${!data
      ? error?.status === 404 ? html`<p class="quiet">${error.message}</p>` : html`<${Pending} error=${error} />`
      : isTrying
        ? html`<${Drawn} key=${source} run=${run} at=${at} asked=${asked} picture=${data} />`
        : html`<img class="map" src=${data.src} alt=${layer === "paths" ? `The paths on ${source}` : `Where objects spent their time on ${source}`} />`}
    ${data?.stills > 0 && html`<p class="question">Marked: ${number(data.stills)} that never moved, such as a sign that is taken for a person. An <code>[[ignore]]</code> area leaves it out.</p>`}
  </section>`;
}
