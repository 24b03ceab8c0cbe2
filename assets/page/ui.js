// What every view is made of. Preact puts all text into the page as text.

import { ask } from "./api.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useRef, useState };
export const html = htm.bind(h);

const RETRY_MS = 1000;
const SAVING_MS = 60000;

export const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
export const number = (value, decimals = 0) => value.toLocaleString([], { maximumFractionDigits: decimals });
export const percent = (fraction) => `${100 * fraction}%`;
export const unique = (list) => [...new Set(list)];
export const sum = (list, valueOf) => list.reduce((total, item) => total + valueOf(item), 0);

/** The items in groups, in the order in which the groups first appear. */
export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

/**
 * The `data` at an address, or the `error`; neither while it loads, or without an address. It asks
 * again after an error that may pass, and `everyMs`. While `topic` stays, so does the last answer.
 */
export function useAnswer(address, { everyMs, topic = address, read = (response) => response.json() } = {}) {
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    const stopper = new AbortController();
    const { signal } = stopper;
    const keepAsking = async () => {
      while (!signal.aborted) {
        const began = performance.now();
        const got = await ask(address, { signal }).then(read).then((data) => ({ data }), (error) => ({ error }));
        if (signal.aborted) return;
        setAnswer((old) => ({ ...(old.topic === topic && { data: old.data }), topic, ...got }));
        if (!got.error?.mayPass && !everyMs) return;
        // A slow question is asked less often.
        await sleep(got.error?.mayPass ? RETRY_MS : Math.max(everyMs, 10 * (performance.now() - began)));
        while (document.hidden) await sleep(RETRY_MS);
      }
    };
    if (address) keepAsking();
    return () => stopper.abort();
  }, [address, everyMs]);
  return address && answer.topic === topic ? answer : {};
}

/** Whether the element of `ref` is on the screen, or nearly. */
export function useInSight(ref) {
  const [isInSight, setInSight] = useState(false);
  useLayoutEffect(() => {
    const observer = new IntersectionObserver((changes) => setInSight(changes.at(-1).isIntersecting), { rootMargin: "200px" });
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return isInSight;
}

/** Says something that must outlast the dialog that it comes from. */
export const announce = (text) => dispatchEvent(new CustomEvent("announce", { detail: text }));

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message ?? error}</p>`;

/** What stands in for an answer that is not there. */
export const Pending = ({ error }) => (error ? html`<${Problem} error=${error} />` : html`<p class="quiet pending" role="status">Loading…</p>`);

export function Dialog({ title, onClose, onKeyDown, wide, children }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  return html`<dialog ref=${dialog} class=${wide ? "wide" : ""} aria-label=${title} onClose=${onClose} onKeyDown=${onKeyDown}>
    <div class="bar"><h2>${title}</h2><button onClick=${onClose}>Close</button></div>
    ${children}
  </dialog>`;
}

export const Field = ({ label, note, onValue, ...input }) => html`<label>
  ${label}
  <input autocomplete="off" spellcheck=${false} ...${input} onInput=${(event) => onValue(event.target.value)} />
  ${note && html`<small>${note}</small>`}
</label>`;

export const Tick = ({ label, onValue, ...input }) => html`<label class="tick">
  <input type="checkbox" ...${input} onChange=${(event) => onValue(event.target.checked)} />${label}
</label>`;

/** `options` are texts, or pairs of a value and its text. */
export function Choice({ label, value = "", options, onValue }) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (!pairs.some(([own]) => own === value)) pairs.push([value, value]);
  return html`<label>${label}<select aria-label=${label} onChange=${(event) => onValue(event.target.value)}>
    ${pairs.map(([own, text]) => html`<option key=${own} value=${own} selected=${own === value}>${text}</option>`)}
  </select></label>`;
}

/** `tabs` are a text, an address, and whether it is the present one. */
export const Tabs = ({ label, tabs }) => html`<nav class="tabs" aria-label=${label}>
  ${tabs.map(([text, href, isCurrent]) => html`<a href=${href} aria-current=${isCurrent ? "page" : undefined}>${text}</a>`)}
</nav>`;

/** Saves what is at `address` as the file `name`, or says why it cannot. */
export function Download({ address, name, children }) {
  const [{ isBusy, error, failed }, setProgress] = useState({});
  const save = async () => {
    setProgress({ isBusy: true });
    try {
      const href = URL.createObjectURL(await (await ask(address)).blob());
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
      setProgress({});
    } catch (error) {
      setProgress({ error, failed: address });
    }
  };
  return html`<button onClick=${save} disabled=${isBusy}>${children}</button>${failed === address && html`<${Problem} error=${error} />`}`;
}
