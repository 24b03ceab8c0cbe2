// Times in the page's one time zone. A day is text such as 2026-03-02.

export const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const DAY_MS = 86400000;

let site = {};
let clockLead = 0;
let parts;

function browserKnows(timeZone) {
  try {
    return Boolean(new Intl.DateTimeFormat([], { timeZone }));
  } catch {
    return false;
  }
}

/** Those that both ends know, with the usual one first. */
function choicesOf({ name, is_set, knows_asked }) {
  const known = [browserKnows(name) && name, knows_asked && BROWSER_ZONE].filter(Boolean);
  // A machine that is left on UTC says nothing about where its cameras are.
  if (!is_set && /^(Etc\/)?UTC$/.test(name)) known.reverse();
  return known.length ? [...new Set(known)] : ["UTC"];
}

export const zoneChoices = () => site.choices;
export const zone = () => (site.choices.includes(localStorage.zone) ? localStorage.zone : site.choices[0]);

/** For a request, which takes the program's own zone if it names none. */
export const zoneParameter = () => (zone() === site.name ? undefined : zone());

/** Takes the zone and the clock from the program's state. */
export function follow({ timezone, now }) {
  [site, clockLead] = [{ name: timezone.name, choices: choicesOf(timezone) }, now - Date.now()];
  if (parts?.zone !== zone()) parts = { zone: zone(), format: new Intl.DateTimeFormat("sv", { timeZone: zone(), dateStyle: "short", timeStyle: "medium" }) };
}

export const now = () => Date.now() + clockLead;

/** As in 2026-03-02T08:00:05. */
export const local = (time) => parts.format.format(new Date(time)).replace(" ", "T");

export const dayOf = (time) => local(time).slice(0, 10);
export const today = () => dayOf(now());

/** The last day of which a store has anything: today, unless it has only recordings. */
export const lastDay = (run, catalog) => (run.sources.some((source) => source.live) || !catalog.last_ms ? today() : dayOf(catalog.last_ms - 1));

export const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
export const daysBetween = (first, last) => Math.round((Date.parse(last) - Date.parse(first)) / DAY_MS);

/** A day, or a local time, some days later. */
export const addDays = (text, days) => new Date(Date.parse(text.slice(0, 10)) + days * DAY_MS).toISOString().slice(0, 10) + text.slice(10);

export function dayName(day, style = { weekday: "short", day: "numeric", month: "short", year: "numeric" }) {
  return new Date(day.slice(0, 10)).toLocaleDateString([], { ...style, timeZone: "UTC" });
}

export const clockTime = (time) => local(time).slice(11);
export const fullTime = (time) => `${dayName(dayOf(time))}, ${clockTime(time)}`;
export const shortTime = (time) => (dayOf(time) === today() ? clockTime(time) : fullTime(time));

export function duration(ms) {
  const seconds = Math.max(1, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  return [days && `${days} d`, hours && `${hours} h`, !days && minutes && `${minutes} min`].filter(Boolean).join(" ");
}
