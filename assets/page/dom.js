// Small tools for the page. Whatever comes from the run goes in as text, never as markup.

export const $ = (selector, within = document) => within.querySelector(selector);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Leaves equal text alone, so that it stays selected and is not read out again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Shows `text`, or hides `target` if there is none. */
export function showText(target, text) {
  setText(target, text);
  target.hidden = !text;
}

/** Gives `list` a row for each item. A row whose key is unchanged stays, with its focus and pictures. */
export function showRows(list, items, keyOf, makeRow) {
  const old = new Map([...list.children].map((row) => [row.key, row]));
  const rows = items.map((item) => old.get(keyOf(item)) ?? Object.assign(makeRow(item), { key: keyOf(item) }));
  for (const row of old.values()) if (!rows.includes(row)) row.remove();
  rows.forEach((row, index) => list.children[index] === row || list.insertBefore(row, list.children[index]));
}
