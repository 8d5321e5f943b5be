// The Predict room: its cards, from the table down to the downloads.

import { drawTable, leaveOut, questions, setOptions } from "./columns.js";
import { $, button, el, field, fill, hint, sameInCode, select } from "./dom.js";
import { begin, isRunning, progress, remarks } from "./jobs.js";
import { drawForm } from "./row.js";
import { address, chooseFile, upload } from "./server.js";
import { changes, reread, work } from "./work.js";

const TASKS = [
  [null, "Work it out"],
  ["classification", "A class"],
  ["regression", "An amount"],
];
const drawn = new Map();

/** Only if what it shows has changed, so that a report or a half-typed value stays as it is. */
function card(id, shows, children) {
  const key = JSON.stringify(shows);
  if (drawn.get(id) !== key) fill($(id), children());
  drawn.set(id, key);
}

function draw() {
  const { table, refused, model, jobs } = work;
  const states = Object.values(jobs).map((job) => job && [job.id, job.running]);
  card("table", [table, refused], drawTable);
  card("training", [table?.reading, states], () => table && training());
  card("report", [jobs.train?.files, table?.file.id], () => report("The model", "train"));
  card("comparison", jobs.compare?.files, () => report("Would a simpler model do?", "compare"));
  card("one", model?.file.id, () => model && drawForm(model));
  card("downloads", [model?.file.id, states], () => model && downloads());
}

const link = (words, { id }) =>
  el("a.button", { href: address(`/file/download/${id}`), download: "" }, words);

function training() {
  const { reading, found } = work.table;
  const names = [[null, "Choose a column"], ...found.columns.map((column) => column.name)];
  const blanks = found.columns.find(({ name }) => name === found.target)?.missing;
  const without = (names, name) => names?.filter((other) => other !== name);
  const choose = (target) =>
    reread(({ options }) => ({
      target,
      task: null,
      options: { ...options, drop: without(options.drop, target) },
    }));
  const starter = (task, words, className = "") =>
    button(words, () => begin(task, { reading }), {
      className,
      disabled: !found.target || isRunning(task),
    });
  return [
    el("h2", {}, "What to predict"),
    el(
      "div.row.controls",
      {},
      field("Target", select("target", names, found.target, choose)),
      field(
        "It is",
        select("task", TASKS, reading.task ?? null, (task) => reread(() => ({ task }))),
      ),
      starter("train", "Train", "primary"),
      starter("compare", "Would a simpler model do?"),
      blanks > 0 && starter("fill", `Fill in the ${blanks.toLocaleString("en")} missing`),
    ),
    progress("train", "Training", "Stop, and keep the best so far"),
    progress("compare", "Comparing"),
    progress("fill", "Filling"),
    outcome("fill"),
  ];
}

function report(title, task) {
  const job = work.jobs[task];
  if (!job?.files) return null;
  const src = address(`/file/download/${job.files.report.id}`, { shown: 1 });
  const opener = el("a.button.quiet", { href: src, target: "_blank" }, "Open in a tab");
  return [
    el(
      "div.heading",
      {},
      el("h2", {}, title),
      el("span", {}, opener, link("Download report", job.files.report)),
    ),
    job.interrupted && hint("You stopped this early. The command and the Python train to the end."),
    remarks(job),
    job.reading.file === work.table?.file.id && leaks(job.warnings),
    el("iframe", { src, title, sandbox: "allow-same-origin" }),
    sameInCode(task, job),
  ];
}

function leaks(messages) {
  const { columns, target } = work.table.found;
  const names = columns
    .filter((own) => own.name !== target && !own.left_out)
    .map((own) => own.name);
  return leaveOut(messages, names, (name, event) => {
    event.target.replaceWith(hint(`“${name}” is left out. Train again.`));
    return setOptions({ drop: [...(work.table.reading.options.drop ?? []), name] });
  });
}

function downloads() {
  const { model, jobs } = work;
  const predict = (reading) => begin("predict", { reading, model: model.file.id });
  const second = async (file) => predict({ file: (await upload(file)).id, options: {} });
  const answer = (options) =>
    predict({ ...jobs.predict.reading, options: { ...jobs.predict.reading.options, ...options } });
  return [
    el("h2", {}, "Use the model"),
    el(
      "div.row",
      {},
      button("Predict for another file…", () => chooseFile(second), {
        disabled: isRunning("predict"),
      }),
      model.reading && link("Download model", model.file),
    ),
    progress("predict", "Predicting"),
    outcome("predict"),
    questions([jobs.predict?.error, jobs.predict?.warnings], jobs.predict?.reading.options, answer),
  ];
}

function outcome(task) {
  const job = work.jobs[task];
  if (!job?.files || job.running) return null;
  const { table } = job.files;
  return [remarks(job), el("p", {}, link(`Download ${table.name}`, table)), sameInCode(task, job)];
}

changes.addEventListener("change", draw);
export const enter = draw;
