// The list of recent events.

import { $, element, number, showRows } from "./dom.js";

/** What the line `name` of a source calls `in` or `out`. */
export function directionName(source, name, direction) {
  const names = source && Object.hasOwn(source.directions, name) ? source.directions[name] : ["in", "out"];
  return names[direction === "in" ? 0 : 1];
}

/** The lines that say where and when an event happened, and what is known of its object. */
export function details(event, where) {
  const stay = event.dwell_ms ? ` after ${number(event.dwell_ms / 1000, 1)} s` : "";
  const facts = Object.entries(event.attributes ?? {}).map(([name, { label }]) => `${name}: ${label}`);
  if ("speed_kmh" in event) facts.unshift(`${number(event.speed_kmh)} km/h`);
  const when = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" };
  return [
    ...(facts.length ? [element("span", "facts", facts.join(" · "))] : []),
    element("span", "quiet", `${event.source} · ${where}${stay}`),
    element("time", "", new Date(event.time).toLocaleString([], when)),
  ];
}

function eventRow(event, sources) {
  const source = sources.find((source) => source.name === event.source);
  const [kind, deed] = {
    cross: ["line", `crossed ${directionName(source, event.name, event.direction)}`],
    enter: ["zone", "entered"],
    exit: ["zone", "left"],
    alert: ["alert", "raised an alert"],
  }[event.type];
  const title = element("span", "name", `${event.label} #${event.track} ${deed}`);
  return element("li", kind, title, ...details(event, event.name));
}

export function showEvents({ events, sources }) {
  $("#no-events").hidden = events.length > 0;
  showRows($("#events"), events, (event) => event.id, (event) => eventRow(event, sources));
}
