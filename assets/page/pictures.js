// Fetches the pictures of the sources on the screen, and marks those that are not current.

import { request } from "./api.js";
import { $, sleep } from "./dom.js";
import { editedCard, showInEditor } from "./editor.js";

// A browser opens six connections to a host, for all its tabs together.
const AT_ONCE = 3;
const WAIT_MS = 250;
const TIMEOUT_MS = 5000;
const OLD_AFTER_MS = 3000;
// Viewers who ask for the same size share the work of drawing it.
const SIZES = [320, 480, 640, 960, 1280, 1920];

const cards = () => [...$("#sources").children];

export const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) target.isOnScreen = isIntersecting;
});

export function duration(ms) {
  const seconds = Math.max(1, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** Goes by the clock alone, so it needs no answer from anybody. */
export function markOldPictures() {
  for (const card of cards().filter((card) => card.takenAt)) {
    const age = Date.now() - card.takenAt;
    const old = card.dataset.state !== "running" || Math.abs(age) > OLD_AFTER_MS;
    for (const frame of [$(".picture", card), ...(editedCard() === card ? [$("#sheet")] : [])]) {
      if (old) frame.dataset.old = `Not live · ${duration(age)} old`;
      else delete frame.dataset.old;
    }
  }
}

function nextToFetch() {
  if (document.hidden) return undefined;
  const watched = (card) => (editedCard() ? editedCard() === card : card.isOnScreen);
  const due = (card) => card.dataset.state === "running" && (card.dueAt ?? 0) <= performance.now();
  return cards().filter(watched).filter(due).sort((a, b) => (a.dueAt ?? 0) - (b.dueAt ?? 0))[0];
}

function sizeFor(card) {
  const frame = editedCard() === card ? $("#sheet") : $(".picture", card);
  const longest = Math.max(frame.clientWidth, frame.clientHeight) * Math.min(devicePixelRatio, 2);
  return SIZES.find((size) => size >= longest) ?? SIZES.at(-1);
}

/** Says whether there was a new picture. */
async function fetchPicture(card) {
  const query = new URLSearchParams({
    source: card.source.name,
    size: sizeFor(card),
    after: card.pictureNumber ?? 0,
    // A camera that kept us waiting in vain is only polled, so it holds up no other.
    wait_ms: card.isPrompt ? WAIT_MS : 0,
  });
  const askedAt = Date.now();
  const response = await request(`picture?${query}`, TIMEOUT_MS);
  if (response.status !== 200) return false;
  const image = $("img", card);
  const previous = image.src;
  image.src = URL.createObjectURL(await response.blob());
  await image.decode().finally(() => URL.revokeObjectURL(previous));
  card.pictureNumber = response.headers.get("X-Picture-Number");
  card.takenAt = askedAt - response.headers.get("X-Picture-Age-Ms");
  image.hidden = false;
  for (const button of card.querySelectorAll("[data-draw]")) button.disabled = false;
  if (editedCard() === card) showInEditor(image);
  markOldPictures();
  return true;
}

async function keepFetching() {
  for (;;) {
    const card = nextToFetch();
    if (!card) {
      await sleep(50);
      continue;
    }
    card.dueAt = Infinity;
    card.isPrompt = await fetchPicture(card).catch(() => false);
    card.dueAt = performance.now() + (card.isPrompt ? 0 : WAIT_MS);
  }
}

for (let lane = 0; lane < AT_ONCE; lane++) keepFetching();
