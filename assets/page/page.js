// The frame around the views: signing in, keeping up with the program, and what is wrong with it.

import { here, link } from "./address.js";
import { hasToken, query, request, setToken } from "./api.js";
import { Camera } from "./live/camera.js";
import { Live } from "./live/live.js";
import { Reports } from "./reports/reports.js";
import { Review } from "./review/review.js";
import { BROWSER_ZONE, clockTime, duration, follow, zone, zoneChoices } from "./time.js";
import { Choice, Field, Problem, Tabs, html, number, sleep, sum, useLayoutEffect, useState } from "./ui.js";
import { render } from "./vendor/preact.js";

const STATE_EVERY_MS = 1000;
const OFFLINE_AFTER_MS = 4000;
const MOST_NAMED = 6;
const VIEWS = { live: ["Live", Live], camera: ["Live", Camera], review: ["Review", Review], reports: ["Reports", Reports] };

let run = null;
let isLocked = false;
let isOffline = false;
let answeredAt = Date.now();
let announcement = "";

/** The page's overall look, and the warning that stays at its top. */
function health() {
  if (isOffline) return ["offline", run ? `Offline: no answer since ${clockTime(run.now)}. Nothing below is current.` : "The program does not answer."];
  if (!run) return ["unknown"];
  if (run.problem) return ["down", run.problem];
  const down = run.sources.filter((source) => !["running", "ended"].includes(source.state));
  const names = down.slice(0, MOST_NAMED).map((source) => `${source.name} (${source.state})`);
  if (down.length > MOST_NAMED) names.push(`and ${down.length - MOST_NAMED} more`);
  if (!down.length) return ["ok"];
  return [down.length < run.sources.length ? "degraded" : "down", `Down: ${names.join(", ")}`];
}

function overview() {
  if (isOffline) return "The run has ended or cannot be reached. Trying again…";
  if (!run?.is_run) return "";
  const running = run.sources.filter((source) => source.state === "running").length;
  return `${running} of ${run.sources.length} running · ${number(sum(run.sources, (source) => source.fps))} frames/s`;
}

function Broker({ connected, lost, queued }) {
  const state = connected ? "connected" : `away · ${number(queued)} waiting`;
  return html`<p class="pill" data-state=${connected && !lost ? "running" : "reconnecting"}>MQTT ${state}${lost ? ` · ${number(lost)} lost` : ""}</p>`;
}

const Building = ({ model, precision, seconds, tried }) => html`<p class="notice" id="building" role="status">
  <progress />
  Building the ${precision} engine for ${model}: ${duration(seconds * 1000)}${tried ? `, ${number(tried)} variants of layers tried` : ""}.
  ${" "}Until it is ready, cameras run on the CPU and files wait.
</p>`;

function Zone() {
  const choose = (name) => {
    localStorage.zone = name;
    follow(run);
    draw();
  };
  if (zoneChoices().length === 1) return html`<p id="zone">Times in ${zone()}</p>`;
  return html`<div id="zone"><${Choice} label="Times in" value=${zone()} options=${zoneChoices()} onValue=${choose} /></div>`;
}

function SignIn() {
  const [token, type] = useState("");
  const submit = (event) => {
    event.preventDefault();
    setToken(token);
    refresh();
  };
  return html`<form class="card narrow" onSubmit=${submit}>
    <${Field} label="This page needs its token" type="password" required value=${token} onValue=${type} />
    <${Problem} error=${hasToken() && "That token is wrong."} />
    <button class="primary">Open</button>
  </form>`;
}

function App() {
  const { view, at } = here();
  const offered = run ? [...(run.is_run ? ["live"] : []), "review", "reports"] : [];
  const isKnown = offered.includes(view === "camera" ? "live" : view);
  if (run && !isKnown) location.replace(link(offered[0]));
  const [title, View] = isKnown ? VIEWS[view] : [];
  const [look, warning] = health();
  document.body.dataset.health = look;
  document.title = [warning && `⚠ ${look}`, title, "framepipe"].filter(Boolean).join(" · ");
  useLayoutEffect(() => scrollTo(0, 0), [view]);
  return html`
    <header>
      <h1>framepipe</h1>
      ${run && html`<${Tabs} label="Views" tabs=${offered.map((name) => [VIEWS[name][0], link(name), VIEWS[name][0] === title])} />`}
      <p id="overview" role="status">${overview()}</p>
      ${run?.mqtt && !isOffline && html`<${Broker} ...${run.mqtt} />`}
      ${run && html`<${Zone} />`}
    </header>
    ${warning && html`<p id="warning" role="alert">${warning}</p>`}
    ${run?.building && !isOffline && html`<${Building} ...${run.building} />`}
    <main>${isLocked ? html`<${SignIn} />` : View && html`<${View} run=${run} at=${at} />`}</main>
    ${announcement && html`<p id="announcement" role="status">${announcement}<button onClick=${() => show("")}>OK</button></p>`}
  `;
}

const draw = () => render(html`<${App} />`, document.body);

function show(text) {
  announcement = text;
  draw();
}

function goOffline() {
  isOffline = true;
  if (run) run = { ...run, sources: run.sources.map((source) => ({ ...source, state: "offline" })) };
  draw();
}

async function refresh() {
  try {
    const response = await request(query("state", { timezone: BROWSER_ZONE }), 2 * OFFLINE_AFTER_MS);
    isLocked = response.status === 401;
    if (!isLocked && !response.ok) throw new Error(response.statusText);
    run = isLocked ? null : await response.json();
  } catch {
    return goOffline();
  }
  [answeredAt, isOffline] = [Date.now(), false];
  if (run) follow(run);
  draw();
}

addEventListener("hashchange", draw);
addEventListener("resize", draw);
addEventListener("announce", (event) => show(event.detail));
addEventListener("edited", refresh);
document.onvisibilitychange = () => document.hidden || refresh();
// A frozen program refuses nothing, so silence is what tells.
setInterval(() => !document.hidden && !isOffline && Date.now() - answeredAt > OFFLINE_AFTER_MS && goOffline(), 250);

draw();
for (;;) {
  if (!document.hidden) await refresh().catch(console.error);
  await sleep(STATE_EVERY_MS);
}
