// The Playground: keep the settings, ask the server for one frame after another, and draw each.

import { leaveOut } from "./columns.js";
import { drawControls } from "./controls.js";
import { $, fill, warnings } from "./dom.js";
import { drawLosses, drawScores } from "./losses.js";
import { drawNetwork, unitAt } from "./network.js";
import { drawPoints, drawSurface, rowAt } from "./plot.js";
import { address, call, complain, limits, remembered } from "./server.js";
import { DEFAULTS, fromQuery, STORIES, settingsOf, toQuery } from "./settings.js";
import { drawTrace } from "./trace.js";
import { openFile, reread, work } from "./work.js";

const SLOW_EPOCHS_A_SECOND = 8;
const MOST_EPOCHS_A_SECOND = 600;
const MOST_WEIGHTS_IN_A_LINK = 100;

// A duplicated tab copies the storage, so each load of the page has a playground of its own.
const [kept, keep] = remembered("playground", { tab: null, settings: DEFAULTS, row: 0 });
const [tab, resume] = [crypto.randomUUID().replaceAll("-", ""), kept.tab];
const view = { scene: null, frame: null, trace: null, unit: null };
let { settings, table } = kept;
let playing = null;
let queue = Promise.resolve();

/** One request at a time. Settings or a table that are refused give way to the last good ones. */
function send(action = {}) {
  queue = queue.then(async () => {
    const [sent, own] = [settings, settings.data === "table" ? table : undefined];
    const request = { tab, resume, settings: { ...sent, table: own?.reading } };
    try {
      const answer = await call("play", {
        ...request,
        follow: playing ? null : kept.row,
        ...action,
      });
      kept.table = own;
      show(answer, sent);
    } catch (error) {
      complain(error);
      setPlaying(null);
      settings = view.scene || (own && own !== kept.table) ? kept.settings : DEFAULTS;
      table = kept.table;
      showSettings();
      if (!view.scene && sent !== DEFAULTS) send();
    }
  });
  return queue;
}

/** Take the tab's table as it is now. With no target yet, use the last column that can be one. */
function takeTable() {
  if (!work.table || settings.data !== "table") return;
  const { file, reading, found } = work.table;
  const used = found.columns.filter((column) => !column.left_out);
  const canBeDrawn = ({ kind, bars }) =>
    kind === "number" || (kind === "category" && bars.length <= limits.classes);
  const target = found.target ?? (used.findLast(canBeDrawn) ?? used.at(-1))?.name;
  if (table && table.reading.file !== reading.file)
    settings = { ...settings, drop: [], weights: [], x: "", y: "" };
  const names = found.columns.map((column) => column.name);
  table = { name: file.name, names, reading: { ...reading, target } };
}

function show(answer, sent) {
  const isNew = answer.scene || sent !== kept.settings;
  if (answer.scene) showNotes(answer);
  if (answer.scene) Object.assign(view, { scene: answer.scene, unit: null });
  Object.assign(view, { frame: answer.frame, trace: answer.trace });
  Object.assign(kept, { tab, settings: sent, row: answer.trace?.row ?? kept.row });
  if (isNew || answer.trace) keep();
  if (isNew) showSettings();
  if (answer.stopped) $("stopped").textContent = answer.stopped;
  if (answer.stopped) pause();
  draw(isNew || answer.trace);
}

function showNotes({ warnings: messages, scene }) {
  const drop = (name) => change({ drop: [...settings.drop, name] });
  fill($("playground-notes"), warnings(messages), leaveOut(messages, scene.columns, drop));
}

function showSettings() {
  if (!$("playground").hidden) history.replaceState(null, "", `#playground?${toQuery(settings)}`);
  $("story").textContent = STORIES[settings.story]?.text ?? "";
  drawControls(settings, view.scene, kept.table, { change, tell, useFile, useTarget });
}

function draw(isAll) {
  if (!view.scene || $("playground").hidden) return;
  const isStep = kept.settings.activation === "step";
  $("trace").classList.toggle("stale", !view.trace);
  drawNetwork(view, isAll);
  drawSurface(view);
  drawLosses(view, isStep);
  // Text changes last: each canvas reads its size, which would lay the page out again.
  drawScores(view);
  $("epoch").textContent = view.frame.epoch.toLocaleString("en");
  if (isAll) drawPoints(view.scene, kept.row);
  if (isAll && view.trace) drawTrace(view, { assign, chooseUnit });
}

function act(action) {
  complain(null);
  $("stopped").textContent = "";
  return send(action);
}

function change(changes) {
  const isNewData = "data" in changes;
  const isNewShape = isNewData || "hidden" in changes || "drop" in changes;
  const dropsWeights =
    isNewShape || changes.activation === "step" || settings.activation === "step";
  if (isNewData) settings = { ...settings, drop: [], x: "", y: "" };
  settings = { ...settings, ...(dropsWeights && { weights: [] }), ...changes };
  if (isNewData) takeTable();
  act();
}

function tell(story) {
  setPlaying(null);
  settings = settingsOf(story);
  kept.row = 0;
  $("slow").checked = Boolean(STORIES[story]?.slow);
  act({ reset: true });
}

export async function useFile(file) {
  await openFile(file);
  if (work.refused || work.model?.file.name === file.name) location.hash = "predict";
  else change({ data: "table", story: "" });
}

async function useTarget(target) {
  if (work.table.reading.file === table.reading.file) await reread(() => ({ target, task: null }));
  table = { ...table, reading: { ...table.reading, target, task: null } };
  change({ drop: [], weights: [] });
}

/** Weights that are typed before training are where Reset and a link start from. */
async function assign(number, value) {
  await act({ assign: [number, value] });
  if (view.frame.epoch || view.scene.parameters > MOST_WEIGHTS_IN_A_LINK) return;
  const all = view.trace.layers.flatMap(({ parameters }) => [parameters.weights, parameters.bias]);
  settings = { ...settings, weights: all.flat(2).map((weight) => Number(weight.toPrecision(7))) };
  send();
}

function chooseUnit(unit) {
  view.unit = unit;
  if (playing) pause();
  else draw(true);
}

function follow(row) {
  kept.row = row;
  setPlaying(null);
  act();
}

function setPlaying(run) {
  playing = run;
  $("play").textContent = run ? "Pause" : "Play";
}

export function pause() {
  if (!playing) return;
  setPlaying(null);
  send();
}

/** It starts gently, since most is learned in the first epochs. */
async function play() {
  const run = {};
  const end = STORIES[settings.story]?.epochs;
  let [due, before] = [1, performance.now()];
  setPlaying(run);
  complain(null);
  $("stopped").textContent = "";
  while (playing === run) {
    const painted = new Promise(requestAnimationFrame);
    const left = view.frame.epoch < end ? end - view.frame.epoch : Infinity;
    if (due >= 1) await send({ epochs: Math.min(Math.floor(due), left) });
    if (left < Infinity && view.frame.epoch >= end) pause();
    await painted;
    const usual = Math.min(60 + 3 * view.frame.epoch, MOST_EPOCHS_A_SECOND);
    const seconds = Math.min(performance.now() - before, 100) / 1000;
    due = (due % 1) + seconds * ($("slow").checked ? SLOW_EPOCHS_A_SECOND : usual);
    before = performance.now();
  }
}

export function enter(query) {
  const isNew = query !== undefined && query !== toQuery(settings);
  if (isNew) settings = fromQuery(query);
  if (isNew) kept.row = 0;
  takeTable();
  $("slow").checked = Boolean(STORIES[settings.story]?.slow);
  showSettings();
  send({ reset: isNew });
}

$("play").onclick = () => (playing ? pause() : queue.then(play));
$("reset").onclick = () => act({ reset: true });
$("one-epoch").onclick = () => {
  setPlaying(null);
  act({ epochs: 1 });
};
$("one-row").onclick = () => {
  const count = view.scene.training_rows;
  const step = kept.row < count ? kept.row : 0;
  setPlaying(null);
  kept.row = (step + 1) % count;
  act({ step });
};
$("row").onchange = (event) => follow(Math.max(Math.round(event.target.value), 1) - 1);
$("points").onclick = (event) => follow(rowAt(view.scene, event) ?? kept.row);
$("network").onclick = (event) => chooseUnit(unitAt(event) ?? view.unit);
$("settings").onsubmit = (event) => event.preventDefault();
$("network-file").href = address(`/file/network/${tab}`);
$("network-file").addEventListener("click", pause);
$("copy-link").onblur = (event) => event.target.replaceChildren("Copy link");
$("copy-link").onclick = async (event) => {
  await navigator.clipboard.writeText(location.href);
  event.target.replaceChildren("Copied");
};
addEventListener("resize", () => draw(true));
