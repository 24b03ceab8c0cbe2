// The live pictures: fetching those on the screen, and marking those that are not current.

import { query, request } from "../api.js";
import { duration } from "../time.js";
import { html, sleep, useEffect, useInSight, useRef, useState } from "../ui.js";

// A browser opens six connections to a host, for all its tabs together.
const AT_ONCE = 3;
const WAIT_MS = 250;
const TIMEOUT_MS = 5000;
const OLD_AFTER_MS = 3000;
// Viewers who ask for the same size share the work of drawing it.
const SIZES = [320, 480, 640, 960, 1280, 1920];

/** The pictures that are on the screen. */
const wanted = new Set();
/** Each source's last picture, which a view shows until it has its own. A restart keeps none. */
const latest = new Map();

function sizeFor(frame) {
  const longest = Math.max(frame.clientWidth, frame.clientHeight) * Math.min(devicePixelRatio, 2);
  return SIZES.find((size) => size >= longest) ?? SIZES.at(-1);
}

/** Says whether there was a new picture. */
async function fetchPicture(want) {
  const address = query("picture", {
    source: want.name,
    size: sizeFor(want.frame),
    // A source that is not running has only its last one.
    after: want.isRunning ? (want.number ?? 0) : undefined,
    // A camera that kept us waiting in vain is only polled, so it holds up no other.
    wait_ms: want.isPrompt ? WAIT_MS : 0,
  });
  const askedAt = Date.now();
  const response = await request(address, TIMEOUT_MS);
  if (response.status !== 200) return false;
  const image = Object.assign(new Image(), { src: URL.createObjectURL(await response.blob()) });
  await image.decode();
  want.number = response.headers.get("X-Picture-Number");
  const previous = latest.get(want.key);
  setTimeout(() => URL.revokeObjectURL(previous?.src), TIMEOUT_MS);
  const takenAt = askedAt - response.headers.get("X-Picture-Age-Ms");
  latest.set(want.key, { src: image.src, shape: image.naturalWidth / image.naturalHeight, takenAt });
  want.redraw({});
  return true;
}

async function keepFetching() {
  for (;;) {
    // Behind a dialog, pictures wait.
    const within = document.querySelector("dialog[open]") ?? document;
    const isDue = (want) => want.dueAt <= performance.now() && within.contains(want.frame);
    const want = !document.hidden && [...wanted].filter(isDue).sort((a, b) => a.dueAt - b.dueAt)[0];
    if (!want) {
      await sleep(50);
      continue;
    }
    want.dueAt = Infinity;
    want.isPrompt = await fetchPicture(want).catch(() => false);
    if (want.isRunning) want.dueAt = performance.now() + (want.isPrompt ? 0 : WAIT_MS);
  }
}

/** The `src` and `shape` of a source's picture in the element of `frame`, and a word if it is `old`. */
export function usePicture(run, source, frame) {
  const [key, isRunning, isInSight] = [`${run.run}/${source.id}`, source.state === "running", useInSight(frame)];
  const [, redraw] = useState();
  useEffect(() => {
    const want = { key, name: source.name, frame: frame.current, isRunning, redraw, dueAt: 0 };
    if (isInSight && (isRunning || !latest.has(key))) wanted.add(want);
    return () => wanted.delete(want);
  }, [key, isRunning, isInSight]);
  const picture = latest.get(key);
  if (!picture) return {};
  // A source that decodes only keyframes has a picture only now and then.
  const [age, gap] = [Date.now() - picture.takenAt, Math.max(source.result_gap_ms, source.result_age_ms)];
  const isOld = !isRunning || Math.abs(age) > OLD_AFTER_MS + 2 * gap;
  return { ...picture, old: isOld ? `Not live · ${duration(age)} old` : undefined };
}

export function Picture({ run, source }) {
  const frame = useRef();
  const { src, old, shape } = usePicture(run, source, frame);
  return html`<div class="picture" ref=${frame} data-old=${old} style=${{ "--shape": shape }}>
    ${src ? html`<img src=${src} alt=${`What ${source.name} sees`} />` : html`<span class="quiet">No picture yet</span>`}
  </div>`;
}

for (let lane = 0; lane < AT_ONCE; lane++) keepFetching();
