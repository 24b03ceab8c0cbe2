// Review: the alerts, events and objects of any day, and search.

import { changed, go, leaveFor, link } from "../address.js";
import { ask, query } from "../api.js";
import { factsOf, titleOf } from "../events.js";
import { addDays, clockTime, dayName, dayOf, fullTime, isDay, lastDay, zoneParameter } from "../time.js";
import { Choice, Dialog, Field, Pending, Tabs, html, unique, useAnswer, useRef, useState } from "../ui.js";
import { Thumbnail } from "./thumbnail.js";
import { Viewer } from "./viewer.js";

const KINDS = { alerts: "Alerts", events: "Events", objects: "Objects" };
const REFRESH_MS = 5000;

const keyOf = (item) => String(item.type ? (item.id ?? item.snapshot ?? item.clip ?? item.row) : item.object);

function Filters({ run, at, kind, catalog }) {
  const isOffered = (rule) => rule.is_alert === (kind === "alerts") && (at.source ?? rule.source) === rule.source;
  const rules = unique(catalog.rules.filter(isOffered).map((rule) => rule.name));
  const setDay = (day) => go({ day, from: "", to: "" });
  const day = at.day ?? (at.from && dayOf(at.from));
  return html`<div class="filters">
    <div class="stepper">
      <button aria-label="The day before" onClick=${() => setDay(day ? addDays(day, -1) : lastDay(run, catalog))}>‹</button>
      <${Field} label="Day" type="date" value=${day ?? ""} onValue=${(day) => (!day || day >= "1970") && setDay(day)} />
      <button aria-label="The day after" disabled=${!day} onClick=${() => setDay(addDays(day, 1))}>›</button>
    </div>
    <${Choice} label="Camera" value=${at.source} options=${[["", "All"], ...catalog.sources]} onValue=${(source) => go({ source })} />
    ${!at.words && !at.like && html`<${Choice} label="Rule" value=${at.name} options=${[["", "All"], ...rules]} onValue=${(name) => go({ name })} />`}
    <${Choice} label="Class" value=${at.class} options=${[["", "All"], ...catalog.classes]} onValue=${(name) => go({ class: name })} />
  </div>`;
}

function Search({ at }) {
  const [words, setWords] = useState(at.words ?? "");
  const submit = (event) => {
    event.preventDefault();
    go({ kind: "objects", words: words.trim(), like: "", name: "" });
  };
  // The model loads while the words are typed. If it cannot, the search will say why.
  const prepare = () => ask("search/prepare").catch(() => {});
  return html`<form class="search" role="search" onSubmit=${submit}>
    <input type="search" aria-label="Search by words" placeholder="a woman in a red jacket" value=${words}
      onFocus=${prepare} onInput=${(event) => setWords(event.target.value)} />
    <button class="primary">Search</button>
  </form>`;
}

/** What narrows the list and has no field of its own, each with a way to undo it. */
function Narrowings({ at }) {
  const all = [
    at.day && [dayName(at.day), { day: "" }],
    at.from && [`${fullTime(at.from)} to ${dayOf(at.to) === dayOf(at.from) ? clockTime(at.to) : fullTime(at.to)}`, { from: "", to: "" }],
    at.like && [`Like object ${at.like}`, { like: "" }],
    at.words && [`“${at.words}”`, { words: "" }],
  ].filter(Boolean);
  return all.length > 0 && html`<div class="buttons">${all.map(([text, undo]) => html`<a class="button chip" href=${changed(undo)}>${text} ✕</a>`)}</div>`;
}

const Card = ({ run, item, showsDay }) => html`<li><a class="tile" href=${changed({ open: keyOf(item) })}>
  <${Thumbnail} item=${item} />
  <span class="about">
    <b>${titleOf(run, item)}</b>
    <small>${showsDay ? fullTime(item.time) : `${clockTime(item.time)} · ${item.source}`}</small>
    <small>${[...(showsDay ? [item.source] : []), ...factsOf(item)].join(" · ")}</small>
  </span>
</a></li>`;

/** One answer's items under their days or how well they match, and on request those that come after them. */
function Items({ run, path, filters, isRanked, groupAbove }) {
  const [wantsMore, setWantsMore] = useState(false);
  // New items would push some off the end, where the next answer has not got them.
  const follows = run.is_run && !isRanked && !filters.before && !wantsMore;
  const { data, error } = useAnswer(query(path, filters), { everyMs: follows ? REFRESH_MS : undefined });
  if (!data) return html`<li class="whole"><${Pending} error=${error} /></li>`;
  const groups = data.items.map((item) => (isRanked ? (item.is_weak ? "Weak matches" : "Good matches") : dayName(dayOf(item.time))));
  const heading = (index) => groups[index] !== (groups[index - 1] ?? groupAbove) && html`<li key=${groups[index]} class="whole"><h2>${groups[index]}</h2></li>`;
  return html`
    ${data.notes?.map((note) => html`<li class="whole question">${note}</li>`)}
    ${!data.items.length && !groupAbove && !isRanked && html`<li class="whole quiet">Nothing was found.</li>`}
    ${data.items.flatMap((item, index) => [heading(index), html`<${Card} key=${keyOf(item)} run=${run} item=${item} showsDay=${isRanked} />`])}
    ${data.next && (wantsMore
      ? html`<${Items} run=${run} path=${path} filters=${{ ...filters, before: data.next }} groupAbove=${groups.at(-1)} />`
      : html`<li class="whole"><button onClick=${() => setWantsMore(true)}>Show earlier ones</button></li>`)}
  `;
}

function Opened({ run, kind, at, span, canSearch }) {
  const { data, error } = useAnswer(query("review", { kind, key: at.open, ...span, timezone: zoneParameter() }));
  const onClose = () => leaveFor(changed({ open: "" }));
  // The store has an alert a moment after the run has.
  const item = data?.items[0] ?? (kind === "alerts" && run.alerts.find((alert) => keyOf(alert) === at.open));
  if (item) return html`<${Viewer} run=${run} item=${item} canSearch=${canSearch} onClose=${onClose} />`;
  return (data || error) && html`<${Dialog} title="Not found" onClose=${onClose}><p>${error?.message ?? "It is no longer in the store."}</p><//>`;
}

export function Review({ run, at: asked }) {
  const isTime = (text) => !Number.isNaN(Date.parse(text));
  const at = { ...asked, day: isDay(asked.day) ? asked.day : undefined, ...(!(isTime(asked.from) && isTime(asked.to)) && { from: undefined, to: undefined }) };
  const { data: catalog, error } = useAnswer("catalog", { everyMs: run.is_run ? REFRESH_MS : undefined });
  const usual = useRef();
  if (!catalog) return html`<${Pending} error=${error} />`;
  // The first alert of a run does not take the list from under the reader.
  usual.current ??= !run.store || catalog.rules.some((rule) => rule.is_alert) ? "alerts" : catalog.has_objects ? "objects" : "events";
  const { source, name, words, like } = at;
  const isRanked = Boolean(words || like);
  const kind = isRanked ? "objects" : run.store && Object.hasOwn(KINDS, at.kind) ? at.kind : usual.current;
  const span = at.day ? { from: at.day, to: addDays(at.day, 1) } : { from: at.from, to: at.to };
  const shared = { ...span, source, class: at.class, timezone: zoneParameter() };
  const [path, filters] = isRanked ? ["search", { ...shared, words, like }] : ["review", { ...shared, kind, name }];
  const tabs = Object.entries(KINDS).map(([own, text]) => [text, link("review", { kind: own, day: at.day, from: at.from, to: at.to, source }), own === kind]);
  return html`
    <div class="bar wraps">
      ${run.store ? html`<${Tabs} label="What to list" tabs=${tabs} />` : html`<p class="quiet">With <code>--store FILE</code>, every event and object is kept too.</p>`}
      ${catalog.can_search && html`<${Search} key=${words} at=${at} />`}
    </div>
    <${Filters} run=${run} at=${at} kind=${kind} catalog=${catalog} />
    <${Narrowings} at=${at} />
    <ol id="items" class=${kind}><${Items} key=${query(path, filters)} run=${run} path=${path} filters=${filters} isRanked=${isRanked} /></ol>
    ${at.open && html`<${Opened} key=${at.open} run=${run} kind=${kind} at=${at} span=${span} canSearch=${catalog.can_search} />`}
  `;
}
