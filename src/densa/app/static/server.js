// Calls to densa, and what a tab remembers across a reload.

import { $ } from "./dom.js";

// The token leaves the address at once, so that any link copied from there carries none.
const given = new URLSearchParams(location.search).get("token");
if (given) localStorage.token = given;
history.replaceState(null, "", `/${location.hash}`);

export const address = (path, query = {}) =>
  `${path}?${new URLSearchParams({ ...query, token: localStorage.token })}`;

/** An error whose message is for the user. Any other is a fault of the page. */
export class Refusal extends Error {}

/** `body` is an object, or a file to upload. */
export async function call(name, body = {}) {
  const isFile = body instanceof File;
  const response = await fetch(address(`/call/${name}`, isFile ? { name: body.name } : {}), {
    method: "POST",
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Refusal(
      isFile ? `${body.name} could not be sent.` : "densa app is no longer running.",
    );
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

export const { data: namedFile, samples, limits } = await call("start");

export async function upload(file) {
  if (file.size > limits.upload) throw new Refusal(limits.too_large);
  return call("upload", file);
}

/** Ask for a file, and pass it on. */
export function chooseFile(use) {
  $("chooser").value = "";
  $("chooser").onchange = (event) => use(event.target.files[0]);
  $("chooser").click();
}

export function complain(error) {
  $("problem").textContent = error?.message ?? "";
}

/** An object that is this tab's own until densa app ends. */
export function remembered(name, fresh) {
  const key = `${name} ${samples[0].id}`;
  const state = JSON.parse(sessionStorage[key] ?? "null") ?? fresh;
  const keep = () => sessionStorage.setItem(key, JSON.stringify(state));
  return [state, keep];
}
