// Calls to densa, and what a tab remembers across a reload.

import { complain, page, redraw } from "./view.js";

const SILENT = "densa app does not answer. If it has ended, start it again.";

// The token leaves the address at once, so that any link copied from there carries none.
const given = new URLSearchParams(location.search).get("token");
if (given) localStorage.token = given;
history.replaceState(null, "", `/${location.hash}`);

export const address = (path, query = {}) =>
  `${path}?${new URLSearchParams({ ...query, token: localStorage.token })}`;

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** An error whose message is for the user. Any other is a fault of the page. */
export class Refusal extends Error {
  /** @param {Remedy[]} remedies */
  constructor(message, remedies = [], status = 400) {
    super(message);
    /** @type {Finding} */
    this.finding = { level: "warning", message, remedies };
    this.status = status;
  }
}

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body });
  if (response.ok) return response.json();
  const remedies = JSON.parse(response.headers.get("Remedies") ?? "[]");
  throw new Refusal(await response.text(), remedies, response.status);
}

/** A call that gets no answer is made again, until one comes. */
export async function call(name, body = {}) {
  const text = JSON.stringify(body);
  for (let tries = 0; ; tries++) {
    try {
      const answer = await post(address(`/call/${name}`), text);
      if (page.problem === SILENT) complain("");
      return answer;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      if (tries) complain(SILENT);
      await sleep(Math.min(200 * 2 ** tries, 3000));
    }
  }
}

/** @type {{data: Held | null, samples: Held[], limits: Record<string, any>}} */
export const { data: namedFile, samples, limits } = await call("start");

/** @returns {Promise<Held>} */
export async function upload(/** @type {File} */ file) {
  if (file.size > limits.upload) throw new Refusal(limits.too_large);
  return post(address("/call/upload", { name: file.name }), file).catch((error) => {
    throw error instanceof Refusal ? error : new Refusal(`${file.name} could not be sent.`);
  });
}

const questions = new Map();

/**
 * For drawing: the latest `value` that a call has given about a `subject`, and the body it `asked`.
 * If that is not `body`, this asks again and redraws. One request of a subject is out at a time,
 * so an old answer never follows a newer one.
 * @returns {{value?: any, asked?: any, error?: Finding, isBehind: boolean}}
 */
export function answerTo(name, subject, body) {
  const [id, key] = [`${name} ${subject}`, JSON.stringify(body)];
  const own = questions.get(id) ?? questions.set(id, {}).get(id);
  if (own.key !== key && !own.isOut) {
    own.isOut = true;
    call(name, body)
      .then(
        (value) => ({ value, asked: JSON.parse(key), error: null }),
        (error) => ({ error: error.finding }),
      )
      .then((outcome) => {
        Object.assign(own, outcome, { key, isOut: false });
        redraw();
      });
  }
  const isBehind = own.key !== key;
  return { value: own.value, asked: own.asked, error: isBehind ? null : own.error, isBehind };
}

const states = new Map();

/**
 * An object that is this tab's own until densa app ends.
 * @template T
 * @param {T} fresh
 * @returns {T}
 */
export function remembered(name, fresh) {
  const key = `${name} ${samples[0].id}`;
  return states.set(key, JSON.parse(sessionStorage[key] ?? "null") ?? fresh).get(key);
}

export function remember() {
  for (const [key, state] of states) sessionStorage[key] = JSON.stringify(state);
}
