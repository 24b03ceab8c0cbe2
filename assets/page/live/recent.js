// The latest alerts and events, beside the pictures.

import { link } from "../address.js";
import { factsOf, titleOf } from "../events.js";
import { Thumbnail } from "../review/thumbnail.js";
import { dayOf, shortTime } from "../time.js";
import { html } from "../ui.js";

const MOST_ALERTS = 4;
const MOST_EVENTS = 12;

const About = ({ run, event }) => html`<span class="about">
  <b>${titleOf(run, event)}</b>
  <small>${[shortTime(event.time), event.source, ...factsOf(event)].join(" · ")}</small>
</span>`;

/** Those of `source`, or of all. */
export function Recent({ run, source }) {
  const isWanted = (event) => (source ?? event.source) === event.source;
  const alerts = run.alerts.filter(isWanted).slice(0, MOST_ALERTS);
  const events = run.events.filter((event) => isWanted(event) && event.type !== "alert").slice(0, MOST_EVENTS);
  const keyOf = (event) => event.id ?? event.snapshot ?? event.clip;
  const addressOf = (alert) => link("review", { kind: "alerts", source: alert.source, day: dayOf(alert.time), open: keyOf(alert) });
  return html`
    ${alerts.length > 0 && html`<section class="card" id="alerts">
      <div class="bar"><h2>Latest alerts</h2><a class="button" href=${link("review", { kind: "alerts", source })}>All alerts</a></div>
      <ol class="rows">
        ${alerts.map((alert) => html`<li key=${keyOf(alert)}><a href=${addressOf(alert)}>
          ${alert.snapshot && html`<${Thumbnail} item=${alert} />`}<${About} run=${run} event=${alert} />
        </a></li>`)}
      </ol>
    </section>`}
    <section class="card" id="events">
      <div class="bar">
        <h2>Recent events</h2>
        ${run.store && html`<a class="button" href=${link("review", { kind: "events", source })}>All events</a>`}
      </div>
      ${!events.length && html`<p class="quiet">${run.rules ? "None lately." : "Events come from lines and zones. Open a camera to draw one."}</p>`}
      <ol class="rows">${events.map((event) => html`<li key=${keyOf(event)}><${About} run=${run} event=${event} /></li>`)}</ol>
    </section>
  `;
}
