// The counts of one line, zone or alert as bars, each over that of the same period before.

import { link } from "../address.js";
import { DAY_MS, addDays, dayName, duration, local } from "../time.js";
import { grouped, html, number, percent, sum, useState } from "../ui.js";

// A period counts as watched in spite of a reconnect, or of the store's last second.
const FORGIVEN_MS = 30000;
// Coverage comes with four decimals.
const ROUNDING = 0.0001;

export const seriesKey = (row) => JSON.stringify([row.source, row.name, row.direction === "alert"]);

/** Each period of one series' `rows`: its ends, its rows, and for how long it was not watched. */
export function periodsOf(report, rows) {
  const { boundaries, within } = report;
  const indices = new Map(boundaries.map((start, index) => [start, index]));
  return [...grouped(rows, (row) => row.start).values()].map((rows) => {
    const start = Date.parse(rows[0].start);
    const length = boundaries[indices.get(start) + 1] - start;
    const [from, to] = [Math.max(start, within[0]), Math.min(start + length, within[1])];
    const missing = Math.min(to, Date.parse(report.now)) - from - rows[0].coverage * length;
    return { start, length, from, to, rows, unwatchedMs: missing > FORGIVEN_MS + ROUNDING * length ? missing : 0 };
  });
}

function nameOf({ start, length }, isShort, spansDays) {
  const [day, clock] = [dayName(local(start), { weekday: isShort ? undefined : "short", day: "numeric", month: "short" }), local(start).slice(11, 16)];
  if (length > DAY_MS / 2) return length > 2 * DAY_MS && !isShort ? `From ${day}` : day;
  return spansDays ? `${day} ${clock}` : clock;
}

/** A round number that is no less than `most`, and whose half is whole. */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [2, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= most);
}

/** `earlier` are the rows of `shift.days` before. Bars lead to their events if `hasEvents`. */
export function Chart({ report, rows, earlier = [], shift, hasEvents, isNarrow = innerWidth < 700 }) {
  const [note, setNote] = useState("");
  const periods = periodsOf(report, rows);
  const before = grouped(earlier.filter((row) => row.coverage > 0 || row.count), (row) => addDays(row.start.slice(0, 16), shift.days));
  const top = ceiling([...rows, ...earlier].reduce((most, row) => Math.max(most, row.count), 1));
  const spansDays = periods.at(-1).start - periods[0].start > DAY_MS;
  const labelEvery = Math.ceil(periods.length / (isNarrow ? 4 : 8));
  const counts = (rows) => rows.map(({ count, direction }) => `${number(count)} ${direction}`).join(", ");
  const column = (period, index) => {
    const [{ start, source, name, direction }] = period.rows;
    const then = before.get(start.slice(0, 16));
    const text = [`${nameOf(period, false, spansDays)}: ${counts(period.rows)}`, then && `${shift.name}: ${counts(then)}`, period.unwatchedMs && `not watched for ${duration(period.unwatchedMs)}`].filter(Boolean).join("; ");
    const [from, to] = [period.from, period.to].map((time) => new Date(time).toISOString());
    const href = hasEvents ? link("review", { kind: direction === "alert" ? "alerts" : "events", source, name, from, to }) : undefined;
    const bar = (row, way) => html`<span>
      ${then?.[way] && html`<i class="earlier" style=${{ height: percent(then[way].count / top) }} />`}
      <i class=${`way${way}`} style=${{ height: percent(row.count / top) }} />
    </span>`;
    return html`<li class=${period.unwatchedMs ? "unwatched" : ""}>
      <a href=${href} tabindex="0" aria-label=${text} title=${text} onPointerEnter=${() => setNote(text)} onFocus=${() => setNote(text)}>${period.rows.map(bar)}</a>
      ${index % labelEvery === 0 && html`<small>${nameOf(period, true, spansDays)}</small>`}
    </li>`;
  };
  const unwatchedMs = sum(periods, (period) => period.unwatchedMs);
  return html`
    <ul class="legend">
      ${[...grouped(rows, (row) => row.direction)].map(([direction, rows], way) => html`<li><i class=${`way${way}`} /><b>${number(sum(rows, (row) => row.count))}</b> ${direction}</li>`)}
      ${before.size > 0 && html`<li><i class="earlier" />${shift.name}</li>`}
      ${unwatchedMs > 0 && html`<li><i class="unwatched" />not watched for ${duration(unwatchedMs)}</li>`}
    </ul>
    <ol class="chart" data-top=${number(top)} data-half=${number(top / 2)}>${periods.map(column)}</ol>
    <p class="quiet chart-note">${note || (hasEvents ? "A bar leads to its events." : "Point at a bar for its counts.")}</p>
  `;
}
