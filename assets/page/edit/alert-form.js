// Adding, changing, renaming and removing an alert. Keys that have no field here stay as they are.

import { directionName } from "../events.js";
import { zone } from "../time.js";
import { Choice, Field, Tick, html, useState } from "../ui.js";
import { Actions, TableDialog, classesOf, freeName, listOf, renameNote, typed, useChanges } from "./table.js";

function Form({ run, source, saved, version, back }) {
  const changes = useChanges({ kind: "alert", saved, version });
  const fresh = { source: source.name, on: Object.keys(source.counts)[0], ...(run.evidence && { snapshot: true, clip: true }) };
  const [keys, setKeys] = useState(saved ?? fresh);
  const [classes, setClasses] = useState((saved?.classes ?? []).join(", "));
  const [hours, setHours] = useState((saved?.hours ?? []).join(", "));
  const set = (key) => (value) => setKeys({ ...keys, [key]: value });
  const offered = keys.name ?? freeName("new-alert", run.alert_rules.map((alert) => alert.name));
  const isZone = "occupancy" in (source.counts[keys.on] ?? {});
  const table = { ...keys, name: typed(offered), classes: classesOf(classes, saved?.classes), hours: listOf(hours) };
  for (const key of ["longer_than_seconds", "more_than", "faster_than_kmh", "cooldown_seconds"]) {
    table[key] = (keys[key] ?? "") === "" ? undefined : Number(keys[key]);
  }
  for (const key of ["direction", "webhook", "classes", "hours"]) if (!table[key]?.length) table[key] = undefined;
  for (const key of ["snapshot", "clip"]) table[key] ||= undefined;
  const amount = (key, label) => html`<${Field} label=${label} type="number" min="0" step="any" value=${keys[key] ?? ""} onValue=${set(key)} />`;
  const ways = isZone
    ? [["", "On entering"], ["out", "On leaving"]]
    : [["", "Either way"], ...["in", "out"].map((way) => directionName(source, keys.on, way))];
  const watch = (on) => setKeys({ ...keys, on, direction: "", longer_than_seconds: "", more_than: "" });
  const where = saved && !saved.source ? "every camera" : source.name;
  return html`<div class="fields">
    <p class="quiet">It holds for ${where}.</p>
    <${Field} label="Name" value=${offered} onValue=${set("name")} note=${renameNote(run, saved, table.name)} />
    <div class="pair">
      <${Choice} label="Line or zone" value=${keys.on} options=${Object.keys(source.counts)} onValue=${watch} />
      <${Choice} label="Direction" value=${keys.direction} options=${ways} onValue=${set("direction")} />
    </div>
    ${isZone && html`<div class="pair">${amount("longer_than_seconds", "Only after (seconds)")}${amount("more_than", "Only with more than")}</div>`}
    <div class="pair">
      <${Field} label="Classes" value=${classes} onValue=${setClasses} placeholder="all, or: person, car" autocapitalize="none" />
      <${Field} label=${`Hours, in ${run.timezone.name}`} value=${hours} onValue=${setHours} placeholder="22:00-06:00" />
    </div>
    ${typed(hours) && zone() !== run.timezone.name && html`<p class="question">These hours are not in ${zone()}. The config's <code>timezone</code> sets their zone.</p>`}
    <div class="pair">${amount("faster_than_kmh", "Only above (km/h)")}${amount("cooldown_seconds", "Pause after one (seconds)")}</div>
    <div class="pair">
      <${Tick} label="Keep a picture" checked=${Boolean(keys.snapshot)} disabled=${!run.evidence} onValue=${set("snapshot")} />
      <${Tick} label="Keep a clip" checked=${Boolean(keys.clip)} disabled=${!run.evidence} onValue=${(isOn) => set("clip")(isOn && (saved?.clip ?? true))} />
    </div>
    ${!run.evidence && html`<small>Pictures and clips need a folder: start the run with <code>--evidence FOLDER</code>.</small>`}
    <${Field} label="Webhook" value=${keys.webhook ?? ""} onValue=${set("webhook")} inputmode="url" placeholder="none, or: https://…" />
    <${Actions} changes=${changes} canSave=${table.name} onSave=${() => changes.save(table, back)} afterDelete=${back}
      question=${saved && `Delete the alert ${saved.name} from ${where}?`} />
  </div>`;
}

export const AlertForm = (form) => html`<${TableDialog} Form=${Form} title=${form.name ? "Edit alert" : "New alert"} ...${form} />`;
