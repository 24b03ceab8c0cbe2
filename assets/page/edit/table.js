// Reading one of the config's tables, and changing it only if nobody else has meanwhile.

import { leaveFor } from "../address.js";
import { ask, query } from "../api.js";
import { Dialog, Pending, Problem, announce, html, useAnswer, useEffect, useRef, useState } from "../ui.js";

// The name is no part of the path, where a browser would resolve `..`.
const addressOf = (kind, { name, source }, rename) => query(`${kind}s`, { name, source, rename });

/** A field's text, without blank ends or the halves of letters that TOML cannot hold. */
export const typed = (text) => text.replace(/^\p{White_Space}+|\p{White_Space}+$/gu, "").replace(/\p{Surrogate}/gu, "\ufffd");

export const listOf = (text) => text.split(",").map(typed).filter(Boolean);

/** Classes as they were, unless their text was changed: a number would come back as a name. */
export const classesOf = (text, saved = []) => (text === saved.join(", ") ? saved : listOf(text));

/** The first of `stem`, `stem-2`, ... that is free. */
export function freeName(stem, taken) {
  let name = stem;
  for (let count = 2; taken.includes(name); count++) name = `${stem}-${count}`;
  return name;
}

function saveOnEnter({ key, target, currentTarget, isComposing }) {
  if (key === "Enter" && target.matches("input") && !isComposing) currentTarget.querySelector(".primary")?.click();
}

/** A dialog around `Form`, which gets the `saved` table and its `version`, unless it is a new one. */
export function TableDialog({ Form, title, wide, ...form }) {
  const { kind, name, source, back } = form;
  const read = async (response) => ({ saved: await response.json(), version: response.headers.get("ETag") });
  const address = name && addressOf(kind, { name, source: kind === "source" ? undefined : source.name });
  const { data, error } = useAnswer(address, { read });
  return html`<${Dialog} title=${title} wide=${wide} onClose=${() => leaveFor(back)} onKeyDown=${saveOnEnter}>
    ${name && !data ? html`<${Pending} error=${error} />` : html`<${Form} ...${form} ...${data} />`}
  <//>`;
}

/** Gives `save(table, then)` and `remove(then)`, which go on to the address `then` once they are done. */
export function useChanges({ kind, saved, version }) {
  const [progress, setProgress] = useState({});
  const isOpen = useRef(true);
  useEffect(() => () => (isOpen.current = false), []);
  const send = async (name, address, options, then) => {
    setProgress({ isBusy: true });
    try {
      const headers = saved ? { "If-Match": version } : { "If-None-Match": "*" };
      const { note } = await (await ask(address, { ...options, headers })).json();
      if (note) announce(`The run has the change to ${name}, but it is not saved: ${note}.`);
      dispatchEvent(new Event("edited"));
      // By the time of a late answer, another form may be open.
      if (isOpen.current) leaveFor(then);
    } catch (error) {
      if (isOpen.current) setProgress({ error });
      else announce(`${name} was not changed. ${error.message}`);
    }
  };
  const save = ({ name, ...keys }, then) => {
    const address = saved ? addressOf(kind, saved, name === saved.name ? undefined : name) : addressOf(kind, { name });
    return send(name, address, { method: "PUT", body: JSON.stringify(keys) }, then);
  };
  return { ...progress, save, remove: (then) => send(saved.name, addressOf(kind, saved), { method: "DELETE" }, then) };
}

/** Save, and for a table that exists Delete, which first asks the `question`. */
export function Actions({ changes, canSave, onSave, question, afterDelete }) {
  const [isAsking, setAsking] = useState(false);
  return html`
    <${Problem} error=${changes.error} />
    ${isAsking
      ? html`<p class="question" role="alert">${question}</p>
          <div class="buttons">
            <button class="danger" disabled=${changes.isBusy} onClick=${() => changes.remove(afterDelete)}>Yes, delete</button>
            <button onClick=${() => setAsking(false)}>Keep it</button>
          </div>`
      : html`<div class="buttons">
          <button class="primary" disabled=${!canSave || changes.isBusy} onClick=${onSave}>Save</button>
          ${question && html`<button onClick=${() => setAsking(true)}>Delete</button>`}
        </div>`}
  `;
}

export const renameNote = (run, saved, name) => saved && run.store && name !== saved.name && `Its earlier counts stay in Reports, under ${saved.name}.`;
