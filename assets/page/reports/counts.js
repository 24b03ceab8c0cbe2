// The counts of a span, beside those of the week before.

import { changed, go } from "../address.js";
import { query } from "../api.js";
import { addDays, duration, local, now, today } from "../time.js";
import { Choice, Pending, grouped, html, number, sum, useAnswer, useRef } from "../ui.js";
import { Chart, periodsOf, seriesKey } from "./chart.js";

const REFRESH_MS = 15000;

/** The camera is named only where there are several. */
function seriesName({ rows }, { source, name, direction }) {
  const isAlone = rows.every((row) => row.source === source);
  return `${isAlone ? "" : `${source} · `}${name}${direction === "alert" ? " (alert)" : ""}`;
}

/** The total of one direction of a series, unless that was not watched at all. */
function totalIn(series, key, direction) {
  const rows = series.get(key)?.filter((row) => row.direction === direction) ?? [];
  return rows.some((row) => row.coverage > 0 || row.count) ? sum(rows, (row) => row.count) : null;
}

function Totals({ report, series, earlier, soFar, shift, chosen }) {
  const cell = (total) => html`<td class="amount">${total === null ? "–" : number(total)}</td>`;
  const line = (key, rows, direction) => {
    const [total, whole, part] = [series, earlier, soFar ?? earlier].map((it) => totalIn(it, key, direction));
    const unwatchedMs = sum(periodsOf(report, rows), (period) => period.unwatchedMs);
    return html`<tr class=${key === chosen ? "chosen" : ""}>
      <th><a href=${changed({ series: key })}>${seriesName(report, rows[0])}</a> ${direction !== "alert" && html`<span class="quiet">${direction}</span>`}</th>
      ${cell(total)}${cell(whole)}${soFar && cell(part)}
      <td class="amount">${part && total !== null ? (total / part - 1).toLocaleString([], { style: "percent", signDisplay: "exceptZero" }) : "–"}</td>
      <td class="amount">${unwatchedMs ? duration(unwatchedMs) : "–"}</td>
    </tr>`;
  };
  const headings = ["Count", shift.name[0].toUpperCase() + shift.name.slice(1), soFar && "By this time", "Change", "Not watched"];
  return html`<div class="scrolls"><table id="totals">
    <thead><tr><th>Line, zone or alert</th>${headings.filter(Boolean).map((text) => html`<th class="amount">${text}</th>`)}</tr></thead>
    <tbody>${[...series].flatMap(([key, rows]) => [...grouped(rows, (row) => row.direction).keys()].map((direction) => line(key, rows, direction)))}</tbody>
  </table></div>`;
}

/** `asked` has the report's parameters, and `shift` says how far back the span to compare with lies. */
export function Counts({ run, at, asked, shift }) {
  const [topic, first] = [query("report", asked), useRef()];
  const isOngoing = asked.from <= today() && today() < asked.to;
  const back = (time) => addDays(time, -shift.days);
  const { data: report, error } = useAnswer(topic, { everyMs: isOngoing && run.is_run ? REFRESH_MS : undefined });
  const whole = useAnswer(query("report", { ...asked, from: back(asked.from), to: back(asked.to) })).data;
  // A day that is half over is fairly compared only with half a day.
  const untilNow = query("report", { ...asked, from: back(asked.from), to: back(`${local(now()).slice(0, 16)}:59`) });
  const part = useAnswer(isOngoing ? untilNow : null, { topic }).data;
  if (!report) return html`<${Pending} error=${error} />`;
  const bySeries = (report) => grouped([...(report?.rows ?? [])].sort((a, b) => (a.direction === "alert") - (b.direction === "alert")), seriesKey);
  const [series, earlier] = [report, whole].map(bySeries);
  if (!series.size) return html`<p class="quiet">No line or zone was counted here. Try a line on the map below.</p>`;
  const totals = [...series].map(([key, rows]) => [key, sum(rows, (row) => row.count)]);
  const busiest = totals.reduce((most, other) => (other[1] > most[1] ? other : most))[0];
  // It stays, though another overtakes it while the counts come in.
  if (!series.has(first.current?.key) || first.current.topic !== topic) first.current = { key: busiest, topic };
  const chosen = series.has(at.series) ? at.series : first.current.key;
  return html`
    <${Choice} label="Chart" value=${chosen} options=${[...series].map(([key, [row]]) => [key, seriesName(report, row)])} onValue=${(key) => go({ series: key })} />
    <${Chart} report=${report} rows=${series.get(chosen)} earlier=${earlier.get(chosen)} shift=${shift} hasEvents=${!asked.recount} />
    <${Totals} report=${report} series=${series} earlier=${earlier} soFar=${isOngoing ? bySeries(part) : null} shift=${shift} chosen=${chosen} />
  `;
}
