// One alert, event or object: its picture, its video, and downloads.

import { link } from "../address.js";
import { query, withToken } from "../api.js";
import { factsOf, titleOf } from "../events.js";
import { fullTime, local, zone } from "../time.js";
import { Dialog, Download, html, useAnswer, useState } from "../ui.js";
import { Thumbnail, pictureOf } from "./thumbnail.js";

const AROUND_EVENT_MS = 5000;
const AROUND_OBJECT_MS = 1000;
const LONGEST_MS = 30000;

/** The part of an object's time that is played: all, or that around its picture. */
function partOf({ seen_ms, view_ms }) {
  const start = Math.max(0, Math.min(view_ms - LONGEST_MS / 2, seen_ms - LONGEST_MS));
  return [start - AROUND_OBJECT_MS, Math.min(seen_ms, start + LONGEST_MS) + AROUND_OBJECT_MS];
}

/** An alert's own clip, or else one that is cut from the recordings. */
function videoOf(item, needsH264, viewing) {
  const { clip, object, type, source, time } = item;
  if (clip) return query("evidence", { path: clip, h264: needsH264 || undefined });
  const offsets = type ? [-AROUND_EVENT_MS, AROUND_EVENT_MS] : partOf(item);
  const [from, to] = offsets.map((offset) => new Date(Date.parse(time) + offset).toISOString());
  return query("clip", { object, source, from, to, viewing });
}

export function Viewer({ run, item, canSearch, onClose }) {
  const [failures, setFailures] = useState(0);
  const [viewing] = useState(Date.now);
  const [isUncovered, uncover] = useState(false);
  const address = item.clip || run.store ? videoOf(item, failures > 0, viewing) : null;
  // The first bytes tell whether it is there, and if not, why.
  const read = (response) => (response.body.cancel(), { isClear: response.headers.has("X-Before-Blur") });
  const { data, error } = useAnswer(address, { read });
  const still = useAnswer(pictureOf(item), { read });
  const isCovered = (data?.isClear || still.data?.isClear) && !isUncovered;
  const isUnplayable = failures > (item.clip ? 1 : 0);
  const plays = data && !isCovered && !isUnplayable;
  const fail = () => setFailures(failures + 1);
  const status = isUnplayable ? "This browser cannot play the clip. Download it instead." : (error?.message ?? (address && !data && "Getting the video…"));
  const name = [item.source, item.name ?? item.label, local(item.time).replaceAll(":", "-")].join("_");
  return html`<${Dialog} wide title=${titleOf(run, item)} onClose=${onClose}>
    <p>${[`${fullTime(item.time)} (${zone()})`, item.source, ...factsOf(item), item.file].filter(Boolean).join(" · ")}</p>
    <div class=${plays ? "viewer plays" : "viewer"}>
      ${plays && html`<video key=${address} src=${withToken(address)} controls autoplay muted playsinline
        onError=${fail} onLoadedMetadata=${(event) => event.target.videoWidth || fail()} />`}
      ${pictureOf(item) && html`<${Thumbnail} item=${item} isUncovered=${isUncovered} />`}
    </div>
    ${status && html`<p class="quiet" role="status">${status}</p>`}
    ${plays && item.seen_ms > LONGEST_MS && html`<p class="quiet">This is half a minute of it. <code>framepipe clip --object ${item.object}</code> cuts out all.</p>`}
    ${isCovered && html`<p class="question">This was kept before blur was turned on, so it shows what blur hides.</p>`}
    <div class="buttons">
      ${isCovered && html`<button onClick=${() => uncover(true)}>Show it anyway</button>`}
      ${data && !isCovered && html`<${Download} address=${address} name=${`${name}.mp4`}>Download clip<//>`}
      ${still.data && (item.snapshot || item.has_view) && !isCovered && html`<${Download} address=${pictureOf(item)} name=${`${name}.jpg`}>Download picture<//>`}
      ${canSearch && item.has_view && html`<a class="button" href=${link("review", { kind: "objects", like: item.object })}>Find similar</a>`}
    </div>
  <//>`;
}
