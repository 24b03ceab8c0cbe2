// What is said of an event or an object, wherever it is listed.

import { duration } from "./time.js";
import { number } from "./ui.js";

/** The alerts that are set up for a source. */
export const alertsOn = (run, source) =>
  run.alert_rules.filter((alert) => (alert.source ?? source.name) === source.name && Object.hasOwn(source.counts, alert.on));

/** What a source's line calls `in` or `out`. */
export function directionName(source, name, direction) {
  return source && Object.hasOwn(source.directions, name) ? source.directions[name][direction === "in" ? 0 : 1] : direction;
}

export function titleOf(run, item) {
  const { type, name, label } = item;
  const source = run.sources.find((source) => source.name === item.source);
  if (type === "cross") return `${label} crossed ${name}, ${item.direction_name ?? directionName(source, name, item.direction)}`;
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
