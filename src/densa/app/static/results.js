// A card for each result. One that other settings made says so, and offers no table.

import { begin, isSame, jobs, progress } from "./jobs.js";
import { control, failure, findings, OF_READING } from "./options.js";
import { rowForm } from "./row.js";
import { address, answerTo } from "./server.js";
import { button, details, hint, html, sameInCode } from "./view.js";
import {
  chooseFile,
  described,
  open,
  openFile,
  openModel,
  openTable,
  readingOf,
  setOptions,
  setOtherOptions,
  work,
} from "./work.js";

// The title, what it is called while it runs, and the button that runs it again.
const WORDS = {
  train: ["The model", "Training", "Train again"],
  compare: ["Would a simpler model do?", "Comparing", "Compare again"],
  fill: ["Your table, filled in", "Filling", "Fill again"],
  forecast: ["The forecast", "Forecasting", "Forecast again"],
  predict: ["Predictions", "Predicting", "Predict again"],
  evaluate: ["Does the model still hold?", "Checking", "Check again"],
};

export const tableOwner = {
  id: "table",
  options: () => work.table?.options ?? {},
  set: setOptions,
};
const otherOwner = { id: "other", options: () => work.other?.options ?? {}, set: setOtherOptions };

const usesModel = (task) => task === "predict" || task === "evaluate";

/** What a task would be asked with the page's settings as they are now. @returns {Order} */
export function orderOf(/** @type {Task} */ task) {
  const opened = usesModel(task) ? work.other : work.table;
  if (!opened) return { task, reading: { file: "" } };
  if (usesModel(task)) return { task, reading: readingOf(opened), model: work.model?.file.id };
  const { horizon, series, ...options } = opened.options;
  if (task !== "forecast") return { task, reading: readingOf({ ...opened, options }) };
  const found = described(opened).value?.structure.calendar;
  const ahead = {
    horizon: horizon ?? found?.horizon ?? 1,
    series: series ?? found?.series,
    time: options.time ?? found?.time,
  };
  return { task, reading: readingOf({ ...opened, options: { ...options, ...ahead } }) };
}

/** A remedy is offered only while the table that it speaks of is open. */
function ownersFor(/** @type {Order} */ { task, reading }) {
  const learnedFrom = usesModel(task) ? work.model?.trained?.order.reading : reading;
  return (setting) =>
    usesModel(task) && ["sheet", "weight", ...OF_READING].includes(setting)
      ? otherOwner
      : work.table && learnedFrom?.file === work.table.file.id && tableOwner;
}

const link = (words, /** @type {Held} */ { id }, look = "") =>
  html`<a class="button ${look}" href=${address(`/file/download/${id}`)} download="">${words}</a>`;

function status(/** @type {Task} */ task) {
  const job = jobs[task];
  if (job && job.state !== "ended") return progress(job, WORDS[task][1]);
  const isRefused = job?.error && isSame(job.order, orderOf(task));
  return isRefused && failure(job.error, ownersFor(job.order));
}

/** Says what a result was made from, if the page has moved on. */
function outOfDate(/** @type {Result} */ { order, name }) {
  const [{ task, reading }, now] = [order, orderOf(order.task)];
  if (isSame(order, now)) return null;
  const isOtherFile = reading.file !== now.reading.file;
  const file = isOtherFile && name === work.table?.file.name ? `the earlier ${name}` : name;
  const isSameGoal = !isOtherFile && reading.target === now.reading.target;
  const target = reading.target ? `, for “${reading.target}”` : "";
  const canRun = work.table && (now.reading.target || described(work.table).value?.target);
  return html`<div class="finding out-of-date" role="status">
    <p><b>Out of date.</b> This was made from ${file}${isSameGoal ? " with other settings" : target}.</p>
    ${canRun && jobs[task]?.state !== "running" && button(WORDS[task][2], () => begin(orderOf(task), work.table?.file.name), { class: "primary" })}
  </div>`;
}

/** The notes of a result that has a report are in the report, so only those with a button show. */
function remarks(/** @type {Result} */ result) {
  const known =
    work.table && !usesModel(result.order.task) && described(work.table).value?.findings;
  const isNews = ({ message }) => !(known || []).some((own) => own.message === message);
  const shown = result.findings.filter(
    (own) =>
      own.level === "warning" || (isNews(own) && (own.remedies.length || !result.files.report)),
  );
  return findings(shown, ownersFor(result.order));
}

function report(/** @type {Result} */ result) {
  const [{ task }, file] = [result.order, result.files.report];
  const src = file && address(`/file/download/${file.id}`, { shown: 1 });
  return [
    file &&
      html`<iframe key=${src} src=${src} title=${WORDS[task][0]} sandbox="allow-same-origin" />
      <div class="row">
        ${link("Download report", file)}
        <a class="button quiet" href=${src} target="_blank">Open in a tab</a>
      </div>`,
    sameInCode(task, result),
  ];
}

export function resultCard(/** @type {Task} */ task) {
  const [result, now] = [jobs[task]?.result, status(task)];
  if (!result && !now) return null;
  const [notice, table] = [result && outOfDate(result), result?.files.table];
  return html`<section id="${task}-result" class="card ${notice ? "stale" : ""}">
    <h2>${WORDS[task][0]}</h2>
    ${now} ${notice}
    ${table && !notice && html`<div>${link(`Download ${table.name}`, table, "primary large")}</div>`}
    ${result && remarks(result)}
    ${result && !result.files.report && html`<div class="summary">${result.summary.map((line) => html`<p>${line}</p>`)}</div>`}
    ${result && report(result)}
  </section>`;
}

export function modelCards() {
  const { model, other } = work;
  const now = status("train");
  if (!model)
    return now && html`<section id="train-result" class="card"><h2>The model</h2>${now}</section>`;
  const { file, trained } = model;
  const about = answerTo("model", file.id, { model: file.id });
  const notice = trained && outOfDate(trained);
  const { table } = work;
  const isNewTable = table && table.file.id !== trained?.order.reading.file;
  const isMain = !notice && !other && !jobs.fill;
  return html`
    <section id="train-result" class="card ${notice ? "stale" : ""}">
      <div class="heading">
        <h2>The model${about.value && html` of “<bdi>${about.value.target}</bdi>”`}${!trained && ` in ${file.name}`}</h2>
        ${button("Close the model", () => openModel(null), { class: "quiet" })}
      </div>
      ${now} ${notice} ${failure(about.error)}
      ${trained?.interrupted && hint("You stopped this early. The command and the Python train to the end.")}
      ${trained ? remarks(trained) : findings(about.value?.findings ?? [])}
      <div class="row">
        ${button("Predict for another file…", () => chooseFile((own) => openFile(own, "other")), { class: isMain ? "primary" : "" })}
        ${isNewTable && button(`Use it on ${table.file.name}`, () => open(table.file, "other"))}
        ${trained && link("Download model", file)}
        ${hint("Or drop a file: it is predicted, or checked if it has the answers.")}
      </div>
    </section>
    ${other && otherCard(other)} ${other && resultCard("predict")} ${other && resultCard("evaluate")}
    ${trained && html`<section id="report" class="card ${notice ? "stale" : ""}"><h2>Its report${notice && " (out of date)"}</h2>${report(trained)}</section>`}
    ${about.value && rowForm(model, about.value, Boolean(notice))}`;
}

function otherCard(/** @type {import("./work.js").Opened} */ { file, options }) {
  const [shown, folded] = [OF_READING.slice(0, 1), OF_READING.slice(1)];
  const controls = (names) => names.map((name) => control(otherOwner, name, file.sheets));
  const learn = () => {
    openTable(file, options);
    scrollTo(0, 0);
  };
  return html`<section id="use" class="card">
    <h2>The model on <bdi>${file.name}</bdi></h2>
    <div class="row controls">
      ${controls(file.sheets?.length ? ["sheet"] : shown)}
      ${jobs.evaluate && !jobs.predict && button("Predict its rows too", () => begin(orderOf("predict"), file.name))}
      ${button("Learn from this table instead", learn)}
    </div>
    ${details("other-reading", "How the file is read", html`<div class="fields">${controls(folded)}</div>`)}
  </section>`;
}
