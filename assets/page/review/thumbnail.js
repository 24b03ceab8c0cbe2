// The picture of an alert, an event or an object.

import { query } from "../api.js";
import { html, percent, useAnswer, useEffect, useInSight, useRef, useState } from "../ui.js";

const SCENE_LASTS_MS = 60000;

/** An object that has no view of its own is shown by its path over the camera's picture. */
export function pictureOf({ snapshot, has_view, object, path, source, time }) {
  if (snapshot) return query("evidence", { path: snapshot });
  return has_view ? query("thumbnail", { object }) : path && query("scene", { source, day: time.slice(0, 10) });
}

/** Many objects share a scene, which is fetched once for all. */
const scenes = new Map();

function usePictureAt(address, isWanted) {
  const isScene = address?.startsWith("scene");
  const read = async (response) => ({ src: URL.createObjectURL(await response.blob()), isClear: response.headers.has("X-Before-Blur") });
  const known = scenes.get(address)?.until > Date.now() && scenes.get(address);
  const { data, error } = useAnswer(isWanted && !known ? address : null, { read });
  if (data && isScene) scenes.set(address, { data, until: Date.now() + SCENE_LASTS_MS });
  useEffect(() => () => data && !isScene && URL.revokeObjectURL(data.src), [data]);
  return { data: data ?? scenes.get(address)?.data, error };
}

function Path({ path, box }) {
  const style = box && { left: percent(box[0]), top: percent(box[1]), width: percent(box[2] - box[0]), height: percent(box[3] - box[1]) };
  return html`<svg viewBox="0 0 1 1" preserveAspectRatio="none"><polyline points=${path.join(" ")} /></svg>${box && html`<i class="box" style=${style} />`}`;
}

/** One that was taken before `blur` was turned on stays covered, unless it `isUncovered`. */
export function Thumbnail({ item, isUncovered }) {
  const [frame, wasSeen, address] = [useRef(), useRef(false), pictureOf(item)];
  wasSeen.current = useInSight(frame) || wasSeen.current;
  const { data, error } = usePictureAt(address, wasSeen.current);
  const [shape, setShape] = useState(16 / 9);
  const isPath = address?.startsWith("scene");
  const isCovered = data?.isClear && !isUncovered;
  const word = !address ? "No picture" : isCovered ? "From before blur" : error && !error.mayPass && "The picture is gone";
  const picture = data && !isCovered && html`<img src=${data.src} alt="" onLoad=${({ target }) => setShape(target.naturalWidth / target.naturalHeight)} />`;
  return html`<span class=${isPath ? "thumbnail sketch" : item.snapshot ? "thumbnail" : "thumbnail view"} ref=${frame}>
    ${isPath ? html`<span style=${{ "--shape": shape }}>${picture}<${Path} ...${item} /></span>` : picture || html`<small>${word}</small>`}
  </span>`;
}
