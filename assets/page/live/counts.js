// A source's counts: today's where the store has them, and else those of this run.

import { query } from "../api.js";
import { directionName } from "../events.js";
import { addDays, local, now, shortTime, today, zoneParameter } from "../time.js";
import { html, number, useAnswer } from "../ui.js";

const REFRESH_MS = 2000;

function useDay(isWanted, from, to, everyMs) {
  const address = query("report", { from, to, every: "1d", timezone: zoneParameter() });
  return useAnswer(isWanted ? address : null, { everyMs, topic: query("day", { from, timezone: zoneParameter() }) });
}

/** A recording has its own dates, which are not today's. */
export const hasDays = (run, source) => run.store && source.live;

export const useToday = (run) => useDay(run.sources.some((source) => hasDays(run, source)), today(), addDays(today(), 1), REFRESH_MS);

/** The same day of last week, up to this minute. */
export function useLastWeek(run, source) {
  return useDay(hasDays(run, source), addDays(today(), -7), addDays(`${local(now()).slice(0, 16)}:59`, -7));
}

export const spanName = (run, source) => (hasDays(run, source) ? "Today" : source.live ? `Since ${shortTime(source.started)}` : "In this recording");

/** The figures of one line or zone. `day` is a report of it, for a source that has days. */
export function Figures({ run, source, name, day }) {
  const total = source.counts[name];
  const figure = (value, word) => html`<span><b>${value === undefined ? "–" : number(value)}</b> ${word}</span>`;
  const way = (direction) => {
    const word = directionName(source, name, direction);
    if (!hasDays(run, source)) return figure(total[direction], word);
    const row = day?.rows.find((row) => row.source === source.name && row.name === name && row.direction === word);
    return figure(day && (row?.count ?? 0), word);
  };
  return html`<span class="figures">${way("in")}${"occupancy" in total ? figure(total.occupancy, "inside") : way("out")}</span>`;
}
