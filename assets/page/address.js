// Each view's address, as in #/review?source=door. A dialog is part of it, so Back closes one.

import { query } from "./api.js";

let previous = null;
addEventListener("hashchange", (event) => (previous = new URL(event.oldURL).hash));

/** The view that the address names, and its parameters. */
export function here() {
  const [, view = "", parameters] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  return { view, at: Object.fromEntries(new URLSearchParams(parameters)) };
}

export const link = (view, parameters = {}) => query(`#/${view}`, parameters);

/** The present address with some parameters changed. */
export const changed = (parameters) => link(here().view, { ...here().at, ...parameters });

export const go = (parameters) => location.assign(changed(parameters));

/** Leaves a dialog, and no step in the history that would open it again. */
export function leaveFor(address) {
  if (previous === address) history.back();
  else location.replace(address);
}
