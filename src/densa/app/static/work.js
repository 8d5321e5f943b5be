// What a tab has open: a table to learn from, a model, and another file to use the model on.

import { begin, cancel } from "./jobs.js";
import { answerTo, call, remembered, upload } from "./server.js";
import { complain, html, redraw } from "./view.js";

/** @typedef {{file: Held, options: Options}} Opened */
export const work = remembered("work", {
  /** @type {Opened | null} */
  table: null,
  /** @type {Opened | null} The table before it, in case this one cannot be read. */
  previous: null,
  /** @type {{file: Held, trained: Result?, row: number, edits: [string, any][]} | null} */
  model: null,
  /** @type {Opened | null} */
  other: null,
  showsColumns: true,
});

/** The names of the files that are on their way. They open in the order in which they came. */
export const opening = /** @type {string[]} */ ([]);
let queue = Promise.resolve();

/** In one order, and without empty settings, so that equal readings have equal JSON. */
export function readingOf(/** @type {Opened} */ { file, options }) {
  const given = Object.entries(options).filter(([, value]) => String(value ?? "") !== "");
  return { ...Object.fromEntries(given.sort()), file: file.id };
}

/** @returns {{value?: Described, asked?: any, error?: Finding, isBehind: boolean}} */
export function described(/** @type {Opened} */ table) {
  const reading = readingOf({ ...table, options: { ...table.options, horizon: null } });
  return answerTo("read", `${table.file.id} ${table.options.sheet}`, { reading });
}

/** @param {Options} changes */
export function setOptions(changes) {
  if (!work.table) return;
  const { file, options } = work.table;
  const ofTarget = "target" in changes && {
    task: null,
    loss: null,
    positive: null,
    exposure: null,
  };
  // Another sheet has other columns.
  work.table = {
    file,
    options: { ...("sheet" in changes ? {} : options), ...ofTarget, ...changes },
  };
  complain("");
}

/** A file with the name of the open table is a newer version of it, and keeps its settings. */
export function openTable(/** @type {Held} */ file, /** @type {Options?} */ options = null) {
  const before = work.table;
  if (before && described(before).value) work.previous = before;
  work.table = {
    file,
    options: options ?? (before?.file.name === file.name ? before.options : {}),
  };
  Object.assign(work, { other: null, showsColumns: true });
  cancel("train", "compare", "fill", "forecast", "predict", "evaluate");
  redraw();
}

/** With no file, the model is closed. */
export function openModel(/** @type {Held | null} */ file, /** @type {Result?} */ trained = null) {
  work.model = file && { file, trained, row: 1, edits: [] };
  work.other = null;
  cancel("predict", "evaluate");
  redraw();
}

/** How a file suits the model: read as given, and where that leaves a choice, as in training. */
const match = (/** @type {Opened} */ opened, like = work.model?.trained?.order.reading) =>
  call("match", { model: work.model?.file.id, reading: readingOf(opened), like });

function useModel(/** @type {Opened} */ other, { has_answers, has_blanks }) {
  const order = { reading: readingOf(other), model: work.model?.file.id };
  work.other = other;
  cancel("predict", "evaluate");
  if (has_answers) begin({ task: "evaluate", ...order }, other.file.name);
  if (has_blanks) begin({ task: "predict", ...order }, other.file.name);
}

export async function setOtherOptions(/** @type {Options} */ changes) {
  if (!work.other) return;
  const other = { ...work.other, options: { ...work.other.options, ...changes } };
  work.other = other;
  cancel("predict", "evaluate");
  const found = await call("match", { model: work.model?.file.id, reading: readingOf(other) });
  if (work.other === other) useModel(other, found);
}

/**
 * A model opens. A table with the open model's columns is predicted, and any other is opened to
 * learn from. `as` settles which.
 * @param {Held} file
 * @param {"table" | "other"=} as
 */
export async function open(file, as) {
  const model = work.model;
  if (file.is_model) {
    await call("model", { model: file.id }); // A damaged one must not replace the open one.
    openModel(file);
  } else if (model && (as ? as === "other" : file.name !== work.table?.file.name)) {
    const found = await match({
      file,
      options: file === work.table?.file ? work.table.options : {},
    });
    if (work.model === model && (as || found.has_columns)) {
      useModel({ file, options: found.options }, found);
      queueMicrotask(() => document.getElementById("use")?.scrollIntoView());
    } else openTable(file);
  } else openTable(file);
}

/** Pass a file on once it is uploaded. */
export function receive(/** @type {File} */ file, use) {
  opening.push(file.name);
  complain("");
  const own = queue.then(() => upload(file)).then(use);
  queue = own
    .catch(() => {})
    .then(() => {
      opening.shift();
      redraw();
    });
  return own.then(() => {}); // The page shows any refusal, as it does all that are unhandled.
}

/** @param {"table" | "other"=} as */
export function openFile(/** @type {File} */ file, as) {
  if (location.hash !== "#predict") location.hash = "predict";
  return receive(file, (held) => open(held, as));
}

let useChosen = openFile;

export const chooser = html`<input id="chooser" key="chooser" type="file" hidden onChange=${({
  target,
}) => {
  if (target.files[0]) useChosen(target.files[0]);
  target.value = "";
}} />`;

export function chooseFile(use) {
  useChosen = use;
  document.getElementById("chooser")?.click();
}
