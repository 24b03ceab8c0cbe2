// Reports: the tables and maps of any span.

import { changed, go, link } from "../address.js";
import { query } from "../api.js";
import { addDays, dayName, daysBetween, isDay, lastDay, today, zone, zoneParameter } from "../time.js";
import { Choice, Download, Field, Pending, Tabs, html, number, useAnswer } from "../ui.js";
import { Counts } from "./counts.js";
import { PathMap } from "./map.js";

const TABLES = { counts: "Counts", movements: "Movements", stays: "Stays", speeds: "Speeds", objects: "Objects" };
const EMPTY = {
  movements: "A movement goes from one line or zone to another, and there was none in this time.",
  stays: "A stay is a visit to a zone, and there was none in this time.",
  speeds: "Speeds need a line and a [[ground]], and none was measured in this time.",
  objects: "No object was stored in this time.",
};
// Each with the fewest and the most days for which it is offered.
const PERIODS = [["15m", "15 minutes", 1, 2], ["1h", "Hour", 1, 8], ["1d", "Day", 1, 190], ["1w", "Week", 8, Infinity]];
const RULES = [["then", "As counted"], ["now", "As in the config"]];
const MOST_ROWS = 500;

function Table({ asked }) {
  const { data, error } = useAnswer(query("report", { ...asked, limit: MOST_ROWS }));
  if (!data) return html`<${Pending} error=${error} />`;
  const rows = data.rows.filter((row) => row.coverage !== 0 || row.count || row.visits);
  const columns = data.columns.filter((column) => asked.table !== "objects" || rows.some((row) => (row[column] ?? "") !== ""));
  if (!rows.length) return html`<p class="quiet">${EMPTY[asked.table]}</p>`;
  const isAmount = (column) => rows.some((row) => typeof row[column] === "number");
  const shown = (column, value) => {
    if (column === "coverage") return value.toLocaleString([], { style: "percent", maximumFractionDigits: 1 });
    if (["start", "first", "last"].includes(column)) return value.slice(0, column === "start" ? 16 : 19).replace("T", " ");
    if (column === "object") return html`<a href=${link("review", { kind: "objects", open: value })}>${value}</a>`;
    return typeof value === "number" ? number(value, 1) : value;
  };
  const classes = columns.map((column) => (isAmount(column) ? "amount" : ""));
  return html`
    <div class="scrolls"><table id="table">
      <thead><tr>${columns.map((column, index) => html`<th class=${classes[index]}>${column}</th>`)}</tr></thead>
      <tbody>${rows.map((row) => html`<tr>${columns.map((column, index) => html`<td class=${classes[index]}>${shown(column, row[column])}</td>`)}</tr>`)}</tbody>
    </table></div>
    ${data.rows.length === MOST_ROWS && html`<p class="quiet">These are the first ${MOST_ROWS} rows. The CSV file has all of them.</p>`}
  `;
}

function Span({ at, first, last, every, periods, sources, recounts }) {
  const days = daysBetween(first, last) + 1;
  const span = (first, last) => ({ first, last, every: "" });
  const presets = [["Today", 0, 0], ["Yesterday", 1, 1], ["7 days", 6, 0], ["30 days", 29, 0], ["Year", 363, 0]].map(([text, ...ago]) => {
    const ends = ago.map((days) => addDays(today(), -days));
    return [text, changed(span(...ends)), `${ends}` === `${[first, last]}`];
  });
  const step = (days) => go({ first: addDays(first, days), last: addDays(last, days) });
  // While a year is typed, it goes through 0002, 0020 and 0202.
  const ifDay = (use) => (day) => isDay(day) && day >= "1970" && go(use(day));
  return html`
    <${Tabs} label="Span" tabs=${presets} />
    <div class="filters">
      <div class="stepper">
        <button aria-label="Earlier" onClick=${() => step(-days)}>‹</button>
        <${Field} label="First day" type="date" value=${first} onValue=${ifDay((day) => span(day, day > last ? day : last))} />
        <${Field} label="Last day" type="date" value=${last} onValue=${ifDay((day) => span(day < first ? day : first, day))} />
        <button aria-label="Later" onClick=${() => step(days)}>›</button>
      </div>
      <${Choice} label="Camera" value=${at.source} options=${[["", "All"], ...sources]} onValue=${(source) => go({ source, line: "" })} />
      <${Choice} label="Period" value=${every} options=${periods} onValue=${(every) => go({ every })} />
      ${recounts && html`<${Choice} label="Lines and zones" value=${recounts} options=${RULES} onValue=${(rules) => go({ rules })} />`}
    </div>
  `;
}

export function Reports({ run, at }) {
  const { data: catalog, error } = useAnswer(run.store ? "catalog" : null);
  if (!run.store) return html`<section class="card narrow"><h2>Reports need a store</h2><p>Start the run with <code>--store site.db</code>, and it keeps every count and path.</p></section>`;
  if (!catalog) return html`<${Pending} error=${error} />`;
  const latest = lastDay(run, catalog);
  const [first, last] = isDay(at.first) && isDay(at.last) && at.first <= at.last ? [at.first, at.last] : [latest, latest];
  const days = daysBetween(first, last) + 1;
  const periods = PERIODS.filter(([, , fewest, most]) => fewest <= days && days <= most).map((period) => period.slice(0, 2));
  const every = periods.find(([own]) => own === at.every)?.[0] ?? (days <= 2 ? "1h" : days <= 92 ? "1d" : "1w");
  // A store that was written with no line has only paths, to which a config's rules are applied.
  const recounts = run.rules > 0 && (at.rules ?? (run.is_run || catalog.rules.length ? "then" : "now"));
  const asked = { from: first, to: addDays(last, 1), every, source: at.source, timezone: zoneParameter(), recount: recounts === "now" || undefined };
  // Whole weeks back, so that weekdays match and the spans do not overlap.
  const weeks = Math.ceil(days / 7);
  const shift = { days: 7 * weeks, name: weeks === 1 ? "the week before" : `${weeks} weeks before` };
  const table = Object.hasOwn(TABLES, at.table) ? at.table : "counts";
  // Only the counts have a chart, so the other tables start as one period.
  const ofTable = { ...asked, table, every: table === "counts" || every === at.every ? every : "all" };
  if (table !== "counts") periods.unshift(["all", "Whole span"]);
  const fileName = (what, type, source = at.source) => `${[what, source, first, days > 1 && last].filter(Boolean).join("_")}.${type}`;
  return html`
    <${Span} at=${at} first=${first} last=${last} every=${ofTable.every} periods=${periods} sources=${catalog.sources} recounts=${recounts} />
    <section class="card" id="tables">
      <h2>${dayName(first)}${days > 1 && ` to ${dayName(last)}`} <span class="quiet">· ${zone()}</span></h2>
      <div class="bar wraps">
        <${Tabs} label="Table" tabs=${Object.entries(TABLES).map(([own, text]) => [text, changed({ table: own }), own === table])} />
        <div class="buttons">
          <${Download} address=${query("report.csv", ofTable)} name=${fileName(table, "csv")}>Download CSV<//>
          <${Download} address=${query("report.html", asked)} name=${fileName("report", "html")}>Download report<//>
        </div>
      </div>
      ${table === "counts" ? html`<${Counts} run=${run} at=${at} asked=${asked} shift=${shift} />` : html`<${Table} asked=${ofTable} />`}
    </section>
    ${catalog.sources.length > 0 && html`<${PathMap} run=${run} at=${at} asked=${asked} sources=${catalog.sources} fileName=${fileName} />`}
  `;
}
