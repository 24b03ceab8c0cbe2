// What is said of an event or an object, wherever it is listed.

import { duration } from "./time.js";
import { number } from "./ui.js";

/** The run's tables of one kind that hold for a source. */
export const rulesOn = (run, kind, source) => run.tables[kind].filter((rule) => (rule.source ?? source) === source);

/** What a source's line calls `in` or `out`. */
export function directionName(run, source, name, direction) {
  const names = rulesOn(run, "line", source).find((line) => line.name === name)?.directions;
  return names?.[direction === "in" ? 0 : 1] ?? direction;
}

export function titleOf(run, item) {
  const { type, name, source, label } = item;
  if (type === "cross") return `${label} crossed ${name}, ${item.direction_name ?? directionName(run, source, name, item.direction)}`;
  return { alert: name, enter: `${label} entered ${name}`, exit: `${label} left ${name}` }[type] ?? `${label} ${item.object}`;
}

/** What else is known of it. */
export function factsOf(item) {
  return [
    item.type === "alert" && item.label,
    item.speed_kmh !== undefined && `${number(item.speed_kmh)} km/h`,
    item.dwell_ms && `after ${duration(item.dwell_ms)}`,
    item.seen_ms && `seen for ${duration(item.seen_ms)}`,
    ...Object.entries(item.attributes ?? {}).map(([name, { label }]) => `${name}: ${label}`),
  ].filter(Boolean);
}
