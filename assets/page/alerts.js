// The list of alerts, with their snapshots, and the dialog that plays a clip.

import { ask, withToken } from "./api.js";
import { $, element, showRows, showText, sleep } from "./dom.js";
import { details } from "./events.js";

const FEW = 6;
const RETRY_MS = 1000;
// A snapshot is written a moment after its alert is raised.
const SNAPSHOT_TRIES = 4;

const addressOf = (path) => `evidence?${new URLSearchParams({ path })}`;
const [viewer, video] = [$("#viewer"), $("#viewer video")];
let showsAll = false;
let viewed = null;

/** Snapshots are fetched as they come onto the screen. */
const inSight = new IntersectionObserver((changes) => {
  for (const { target } of changes.filter((change) => change.isIntersecting)) {
    inSight.unobserve(target);
    loadSnapshot(target);
  }
});

async function loadSnapshot(frame) {
  for (let tries = 0; tries < SNAPSHOT_TRIES; tries++) {
    const picture = await ask(addressOf(frame.path)).then((response) => response.blob(), () => null);
    if (picture) {
      const image = Object.assign(new Image(), { alt: "", src: URL.createObjectURL(picture) });
      image.onload = () => URL.revokeObjectURL(image.src);
      return frame.replaceChildren(image);
    }
    await sleep(RETRY_MS);
  }
  frame.textContent = "The picture is gone";
}

async function view(alert) {
  viewed = alert;
  $("#viewer h2").textContent = `${alert.name} on ${alert.source}`;
  const still = $("#viewer img");
  [still.hidden, video.hidden] = [!alert.snapshot, true];
  if (alert.snapshot) still.src = withToken(addressOf(alert.snapshot));
  showText($("#viewer p"), "");
  viewer.showModal();
  // A clip appears once its last seconds have passed.
  while (alert.clip && viewed === alert) {
    const isThere = await ask(addressOf(alert.clip), { method: "HEAD" }).then(() => true, () => false);
    if (viewed !== alert) return;
    showText($("#viewer p"), isThere ? "" : "The clip is still being recorded, or has been deleted.");
    if (isThere) {
      [still.hidden, video.hidden, video.src] = [true, false, withToken(addressOf(alert.clip))];
      return;
    }
    await sleep(RETRY_MS);
  }
}

video.onerror = () => showText($("#viewer p"), `This browser cannot play the clip. It is ${viewed?.clip}.`);
$("#viewer button").onclick = () => viewer.close();
viewer.onclose = () => {
  viewed = null;
  for (const shown of [video, $("#viewer img")]) shown.removeAttribute("src");
  video.load();
};

function alertRow(alert) {
  const title = element("b", "name", alert.name);
  const row = element("li", "alert", element("div", "about", title, ...details(alert, `${alert.label} #${alert.track}`.trim())));
  if (!alert.snapshot && !alert.clip) return row;
  const frame = element("span", "picture quiet");
  const button = element("button", alert.clip ? "shot clip" : "shot", frame);
  button.ariaLabel = alert.clip ? "Play the clip" : "Show the picture";
  button.onclick = () => view(alert);
  row.prepend(button);
  frame.path = alert.snapshot;
  if (alert.snapshot) inSight.observe(frame);
  return row;
}

export function showAlerts({ alerts = [] }) {
  $("#alerts").hidden = alerts.length === 0;
  const toggle = $("#alerts .bar button");
  showText(toggle, alerts.length <= FEW ? "" : showsAll ? "Show fewer" : `Show all ${alerts.length}`);
  toggle.onclick = () => {
    showsAll = !showsAll;
    showAlerts({ alerts });
  };
  const keyOf = (alert) => alert.id ?? alert.snapshot ?? alert.clip;
  showRows($("#alerts ol"), showsAll ? alerts : alerts.slice(0, FEW), keyOf, alertRow);
}
