// The Playground. The page owns the settings: a control changes them at once, and the server is
// told of each change and action in order. Its answers change only what is drawn from them.

import { axisMenus, layerControls, settingsForm } from "./controls.js";
import { lossCard, scoreCard } from "./losses.js";
import { networkPicture } from "./network.js";
import { findings } from "./options.js";
import { plot } from "./plot.js";
import { address, call, Refusal, remembered } from "./server.js";
import { changed, DEFAULTS, fromQuery, STORIES, settingsOf, toQuery } from "./settings.js";
import { stepWords, traceTables } from "./trace.js";
import {
  button,
  checkbox,
  complain,
  count,
  hint,
  html,
  memo,
  numberInput,
  redraw,
} from "./view.js";
import { chooseFile, open, openTable, readingOf, receive, work } from "./work.js";

const SLOW_EPOCHS_A_SECOND = 8;
const MOST_EPOCHS_A_SECOND = 600;

export const state = remembered("playground", {
  settings: DEFAULTS,
  /** The id of the upload that `settings.table` names. */
  file: "",
  /** The last that the server took. Those that it refuses give way to these. */
  accepted: { settings: DEFAULTS, file: "" },
  /** The Predict room's reading when it was last taken over. */
  taken: "",
  row: 1,
  isSlow: false,
  tab: "",
});
// A duplicated tab copies the storage, so each load of the page has a playground of its own.
const [tab, resume] = [crypto.randomUUID().replaceAll("-", ""), state.tab];
/** @type {View | null} */
let view = null;
/** @type {{stopped?: string, stepped?: string, copied?: string}} */
const said = {};
/** @type {object | null} */
let playing = null;
let [queue, waiting] = [Promise.resolve(), 0];

/** Typed weights that the server has yet to confirm. */
let unconfirmed = {};

const lacksTable = () => state.settings.data === "table" && !state.file;

/** Ask for an action with the settings of this moment, once all earlier ones are answered. */
function send(action = {}) {
  if (lacksTable()) return queue;
  const sent = { settings: state.settings, file: state.file };
  const follow = playing ? null : state.row;
  const place = ++waiting;
  queue = queue.then(async () => {
    // Mere changes of settings are passed over, since the next request has them too.
    if (place < waiting && !Object.keys(action).length) return;
    const { settings, file } = sent;
    const table =
      settings.data === "table" ? { ...JSON.parse(settings.reading || "{}"), file } : null;
    try {
      show(
        await call("play", { tab, resume, settings: { ...settings, table }, follow, ...action }),
      );
      Object.assign(state, { accepted: sent, tab });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      playing = null;
      complain(error.message);
      if (state.settings === settings) giveWay(error.finding.remedies[0]?.setting);
    }
  });
  const own = queue;
  queue = queue
    .catch(() => {})
    .then(() => {
      if (place === waiting) [waiting, unconfirmed] = [0, {}];
      redraw();
    });
  return own;
}

/** Undo the one setting that was refused, or else go back to the last that were taken. */
function giveWay(setting) {
  const before = state.settings;
  if (setting in DEFAULTS && before[setting] !== DEFAULTS[setting]) {
    state.settings = { ...before, [setting]: DEFAULTS[setting] };
  } else
    Object.assign(
      state,
      state.accepted.settings === before ? { settings: DEFAULTS } : state.accepted,
    );
  showAddress();
  if (state.settings !== before) send();
}

function show({ scene, frame, trace, stopped, stepped }) {
  view = { scene: scene ?? view?.scene, frame, trace, unit: scene ? null : (view?.unit ?? null) };
  if (stepped) said.stepped = stepWords(stepped);
  if (stopped) said.stopped = stopped;
  if (stopped) pause();
}

function showAddress() {
  if (location.hash.startsWith("#playground"))
    history.replaceState(null, "", `#playground?${toQuery(state.settings)}`);
}

function act(action) {
  said.stopped = "";
  // It stays between steps and while weights are typed, so that the boxes below it stay put.
  if (!action?.step && !action?.assign) said.stepped = "";
  complain("");
  showAddress();
  return send(action);
}

/** @param {Partial<typeof DEFAULTS>} changes */
export function change(changes, action = {}) {
  state.settings = changed(state.settings, changes);
  act(action);
}

export function tell(story) {
  playing = null;
  Object.assign(state, {
    settings: settingsOf(story),
    row: 1,
    isSlow: Boolean(STORIES[story]?.slow),
  });
  act({ reset: true });
}

/** The settings that show the Predict room's table, as it is read there. */
export function ownTable() {
  if (!work.table) return {};
  const { file, ...reading } = readingOf(work.table);
  Object.assign(state, { file, taken: JSON.stringify(work.table) });
  return { data: "table", table: work.table.file.name, reading: JSON.stringify(reading) };
}

/** A table that a link has been waiting for gets the link's settings. */
export function useFile(/** @type {File} */ file) {
  return receive(file, (/** @type {Held} */ held) => {
    if (held.is_model) {
      location.hash = "predict";
      return open(held);
    }
    const awaited = lacksTable() && state.settings;
    if (awaited) state.accepted = { settings: awaited, file: "" };
    openTable(held, awaited ? JSON.parse(awaited.reading || "{}") : undefined);
    state.settings = awaited ? { ...awaited, ...ownTable() } : changed(state.settings, ownTable());
    act({ reset: true });
  });
}

/** A typed weight is also where Reset and a link start from. */
function assign(number, value) {
  unconfirmed = { ...unconfirmed, [number]: value };
  change({ weights: { ...state.settings.weights, [number]: value } }, { assign: [number, value] });
}

function chooseUnit(/** @type {Unit} */ unit) {
  view &&= { ...view, unit };
  pause();
  redraw();
}

function follow(row) {
  [state.row, playing] = [row, null];
  act();
}

function stepOnce() {
  playing = null;
  const numbers =
    view?.scene.numbers.slice(0, view.scene.training_rows).sort((a, b) => a - b) ?? [];
  const from = (row) => numbers.find((number) => number >= row) ?? numbers[0] ?? row;
  const step = from(state.row);
  state.row = from(step + 1);
  act({ step });
}

export function pause() {
  if (!playing) return;
  playing = null;
  send();
  redraw();
}

/** It starts gently, since most is learned in the first epochs. */
async function play() {
  const run = {};
  playing = run;
  await act();
  let [due, before] = [1, performance.now()];
  while (playing === run && view) {
    const painted = new Promise(requestAnimationFrame);
    const end = STORIES[state.settings.story]?.epochs ?? 0;
    const left = view.frame.epoch < end ? end - view.frame.epoch : Infinity;
    if (due >= 1) await send({ epochs: Math.min(Math.floor(due), left) });
    if (left < Infinity && view.frame.epoch >= end) pause();
    await painted;
    const usual = Math.min(60 + 3 * view.frame.epoch, MOST_EPOCHS_A_SECOND);
    const seconds = Math.min(performance.now() - before, 100) / 1000;
    due = (due % 1) + seconds * (state.isSlow ? SLOW_EPOCHS_A_SECOND : usual);
    before = performance.now();
  }
}

export function enter(query) {
  const isNew = query !== undefined && query !== toQuery(state.settings);
  if (isNew) {
    const settings = fromQuery(query);
    const file = work.table?.file.name === settings.table ? work.table.file.id : "";
    Object.assign(state, {
      settings,
      file,
      row: 1,
      isSlow: Boolean(STORIES[settings.story]?.slow),
    });
    state.taken = JSON.stringify(work.table);
  } else if (
    state.settings.data === "table" &&
    work.table &&
    state.taken !== JSON.stringify(work.table)
  ) {
    state.settings = changed(state.settings, ownTable());
  }
  act({ reset: isNew });
}

async function copyLink() {
  const query = toQuery(state.settings);
  await navigator.clipboard.writeText(`${location.origin}/#playground?${query}`);
  said.copied = query;
  redraw();
}

function toolbar() {
  const oneEpoch = () => {
    playing = null;
    act({ epochs: 1 });
  };
  const setSlow = (isSlow) => {
    state.isSlow = isSlow;
    redraw();
  };
  const isCopied = said.copied && said.copied === toQuery(state.settings);
  return html`<fieldset class="toolbar" disabled=${lacksTable()}>
    ${button(playing ? "Pause" : "Play", () => (playing ? pause() : play()), { id: "play", class: "primary" })}
    ${button("One epoch", oneEpoch, { id: "one-epoch" })}
    ${button("One row", stepOnce, { id: "one-row", title: "Take the step that is worked out below" })}
    ${button("Reset", () => act({ reset: true }))}
    ${checkbox("Slowly", state.isSlow, setSlow)}
    <span class="epoch">Epoch <b id="epoch">${count(view?.frame.epoch ?? 0)}</b></span>
    ${button(isCopied ? "Copied" : "Copy link", copyLink, { id: "copy-link", class: "quiet" })}
    <a class="button quiet" href=${address(`/file/network/${tab}`)} download="" onClick=${pause}>Download model</a>
  </fieldset>`;
}

/** They lie below the network, so that one that comes or goes moves no control. */
function messages() {
  const story = STORIES[state.settings.story];
  const stuck = !said.stopped && view?.frame.stuck;
  const owner = {
    id: "playground",
    options: () => state.settings,
    set: (own) => change({ drop: own.drop }),
  };
  const box = (id, look, words, ...more) =>
    words &&
    html`<div id=${id} key=${id} class="finding ${look}" role="status"><p>${words}</p>${more}</div>`;
  return html`<div id="messages">
    ${box("story", "story", story?.text, story?.next && button(`Next: ${STORIES[story.next].title}`, () => tell(story.next)))}
    ${box("stepped", "story", said.stepped)}
    ${box("stopped", "warning", said.stopped)}
    ${
      stuck &&
      box(
        "stuck",
        "warning",
        stuck.message,
        button(stuck.cure, () => change(stuck.changes, { reset: true })),
      )
    }
    ${findings(view?.scene.findings ?? [], (setting) => setting === "drop" && owner)}
    ${state.settings.data === "table" && html`<p class="hint">To fill in or predict for this table, go to <a href="#predict">Predict</a>.</p>`}
  </div>`;
}

export function room() {
  const { settings } = state;
  const shown = lacksTable() ? null : view;
  const form = memo([settings, shown?.scene, work.table], () => settingsForm(shown?.scene));
  if (lacksTable())
    return html`<main id="playground">${form}${toolbar()}
      <section id="network-card" class="card invitation">
        <p>These settings are for <bdi>${settings.table || "a table"}</bdi>, which a link does not carry.</p>
        ${button("Open the table…", () => chooseFile(useFile), { class: "primary" })}
      </section>
    </main>`;
  return html`<main id="playground" aria-busy=${waiting > 0 && !playing}>
    ${form} ${toolbar()}
    <section id="network-card" class="card">
      <div class="heading"><h2>Network</h2>${memo([settings], layerControls)}</div>
      ${shown && networkPicture(shown, chooseUnit)}
    </section>
    <section id="plot-card" class="card">
      <div class="heading"><h2>Prediction</h2>${shown && axisMenus(shown.scene)}</div>
      ${shown && plot(shown, state.row, follow)}
    </section>
    ${messages()} ${shown && lossCard(shown)} ${shown && scoreCard(shown)}
    <section id="trace-card" class="card">
      <div class="heading">
        <h2><label class="inline">Follow row ${numberInput(state.row, follow, { id: "row", min: 1 })}</label></h2>
        ${hint("Or click a point. Pause to see the numbers.")}
      </div>
      ${shown && traceTables(shown, state.row, { unconfirmed, assign, chooseUnit })}
    </section>
  </main>`;
}
