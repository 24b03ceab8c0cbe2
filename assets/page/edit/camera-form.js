// Adding, changing, renaming and removing a camera.

import { link } from "../address.js";
import { Field, html, useState } from "../ui.js";
import { Actions, TableDialog, freeName, renameNote, typed, useChanges } from "./table.js";

function Form({ run, saved, version }) {
  const changes = useChanges({ kind: "source", saved, version });
  const [ownName, setName] = useState(saved?.name);
  const [uri, setUri] = useState(saved?.uri ?? "");
  const [username, setUsername] = useState(saved?.username ?? "");
  const [password, setPassword] = useState("");
  const offered = ownName ?? freeName("camera", run.sources.map((source) => source.name));
  const [name, keepsAddress] = [typed(offered), uri === saved?.uri];
  // With its address a camera keeps its login, unless the username is sent empty.
  const keepsLogin = keepsAddress && Boolean(username || !saved.username);
  const login = { username: username || (keepsAddress && !keepsLogin ? "" : undefined), password: password || undefined };
  const table = { ...saved, name, uri: keepsAddress ? undefined : typed(uri), ...login };
  const save = () => changes.save(table, link("camera", { source: name }));
  return html`<div class="fields">
    <${Field} label="Name" value=${offered} onValue=${setName} note=${renameNote(run, saved, name)} />
    <${Field} label="Address" value=${uri} onValue=${setUri} inputmode="url" autocapitalize="none" placeholder="rtsp://192.168.1.20:554/stream" />
    <div class="pair">
      <${Field} label="Username" value=${username} onValue=${setUsername} autocapitalize="none" />
      <${Field} label="Password" type="password" autocomplete="new-password" value=${password} onValue=${setPassword} placeholder=${keepsLogin ? "unchanged" : ""} />
    </div>
    ${saved && !keepsAddress && !password && html`<small>A password does not go to another address. If the camera needs one, type it again.</small>`}
    <${Actions} changes=${changes} canSave=${name && typed(uri)} onSave=${save} afterDelete=${link("live")}
      question=${saved && `Delete ${saved.name}, with the lines, zones and alerts that are on it alone?${run.store ? " Its counts stay in the store." : ""}`} />
  </div>`;
}

export const CameraForm = ({ run, source, back }) =>
  html`<${TableDialog} Form=${Form} title=${source ? "Edit camera" : "New camera"} kind="source" name=${source?.name} run=${run} back=${back} />`;
