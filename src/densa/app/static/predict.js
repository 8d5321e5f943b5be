// The Predict room: the table and what to do with it, and below it the results.

import { columnTable } from "./columns.js";
import { begin, isRunning, jobs } from "./jobs.js";
import { control, failure, findings, OF_LEARNING, OF_READING } from "./options.js";
import { modelCards, orderOf, resultCard, tableOwner } from "./results.js";
import { limits, samples } from "./server.js";
import {
  button,
  checkbox,
  count,
  details,
  field,
  hint,
  html,
  numberInput,
  redraw,
  sameInCode,
  select,
} from "./view.js";
import { chooseFile, described, open, openFile, openTable, setOptions, work } from "./work.js";

const MOST_SUGGESTED = 3;

const sampleButtons = () =>
  samples.map((file) => {
    const take = () => {
      location.hash = "predict";
      return open(file, "table");
    };
    return button(file.name.replace(":", ": "), take, { class: "quiet" });
  });

const opener = (more = {}) =>
  button("Open a table or model…", () => chooseFile((file) => openFile(file, "table")), more);

export const tableDrop = () => html`<div class="invitation drop">
  <h2>Drop a table here</h2>
  <p>Get its blanks filled in, a forecast, or a model for new rows. A saved model opens too.</p>
  ${opener({ class: "primary" })}
  ${hint(`CSV, Excel, Parquet and more, up to ${limits.upload / 1e6} MB. It stays on this computer.`)}
  <div class="row">${sampleButtons()}</div>
</div>`;

export function predictRoom() {
  const { table, model } = work;
  const noTable = () =>
    model ? html`<div class="row">${opener()}${sampleButtons()}</div>` : tableDrop();
  return html`<main id="predict">
    <section id="table" class="card">${table ? tableCard(table) : noTable()}</section>
    ${resultCard("fill")} ${resultCard("forecast")} ${resultCard("compare")} ${modelCards()}
  </main>`;
}

function tableCard(/** @type {import("./work.js").Opened} */ table) {
  const { file, options } = table;
  const { value: found, asked, error, isBehind } = described(table);
  const names = found?.columns.map((column) => column.name) ?? [];
  const target = options.target ?? (asked?.reading.target ? null : (found?.target ?? null));
  const size = found && `: ${count(found.rows)} rows, ${found.columns.length} columns`;
  const blanks = found?.columns.find(({ name }) => name === target)?.missing ?? 0;
  const choose = (name) => setOptions({ target: name });
  const fields = (settings) =>
    html`<div class="fields">${settings.map((name) => control(tableOwner, name, names))}</div>`;
  const toggle = (event) => {
    event.preventDefault();
    work.showsColumns = !work.showsColumns;
    redraw();
  };
  return html`
    <div class="heading"><h2><bdi>${file.name}</bdi>${size}</h2>${opener()}</div>
    <div class="row controls" aria-busy=${isBehind}>
      ${(file.sheets?.length ?? 0) > 1 && control(tableOwner, "sheet", file.sheets)}
      ${field("Column to predict", select([[null, "Choose a column"], ...names], target, choose, { id: "table-target", class: found && !target ? "next" : "" }))}
      ${starters(target, blanks)}
    </div>
    ${!found && !error && hint("Reading…")}
    ${found && !target && suggestions(found, choose)}
    ${found && target && structure(found, target, blanks)}
    ${failure(error, () => tableOwner)}
    ${error && waysBack(table)}
    ${!error && findings(found?.findings ?? [], () => tableOwner)}
    ${details("reading", "How the file is read: encoding, dates, decimals", fields(OF_READING))}
    ${details("learning", "More settings", fields(OF_LEARNING))}
    ${
      found &&
      html`<details open=${work.showsColumns}>
        <summary onClick=${toggle}>Columns</summary>
        ${columnTable(found, asked.reading, target)} ${sameInCode("table", found)}
      </details>`
    }`;
}

/** The columns fold away, so that the results come right below the buttons. */
function start(/** @type {Task[]} */ ...tasks) {
  work.showsColumns = false;
  for (const task of tasks) begin(orderOf(task), work.table?.file.name);
}

/** A table with blanks was most likely opened to have them filled, so Train does that too. */
function starters(target, blanks) {
  const starter = (words, /** @type {Task[]} */ tasks, look = "") =>
    button(words, () => start(...tasks), {
      class: look,
      disabled: !target || isRunning(orderOf(tasks[0])),
    });
  return [
    blanks > 0 && starter(`Fill in the ${count(blanks)} missing`, ["fill"], "primary"),
    blanks ? starter("Train", ["train", "fill"]) : starter("Train", ["train"], "primary"),
    starter("Would a simpler model do?", ["compare"], "quiet"),
    Object.values(jobs).some((job) => job.state !== "ended") && hint("Working: see below."),
  ];
}

function suggestions(/** @type {Described} */ { columns, rows }, choose) {
  const gapped = columns.filter(({ missing, left_out }) => missing && missing < rows && !left_out);
  const buttons = gapped
    .slice(-MOST_SUGGESTED)
    .map(({ name, missing }) => button(`${name} (${count(missing)} missing)`, () => choose(name)));
  return html`<div class="row">
    Choose the column to predict${buttons.length ? ", or one with blanks to fill:" : "."} ${buttons}
  </div>`;
}

/** What densa found of time and entities. A menu overrides it. */
function structure(/** @type {Described} */ found, target, blanks) {
  const options = tableOwner.options();
  const others = found.columns.filter(({ name }) => name !== target);
  const menu = (name, title, columns) => {
    const own = found.structure[name];
    const isOverridden = options[name] || options.split === "random";
    const usual = isOverridden ? "Work it out" : own ? `Found: ${own}` : "None that matters";
    const choices = [[null, usual], ...columns.map((column) => column.name)];
    const choose = (chosen) => setOptions({ [name]: chosen });
    return field(title, select(choices, options[name] ?? null, choose, { id: `table-${name}` }));
  };
  const times = others.filter(({ kind }) => kind !== "category" && kind !== "text");
  const ignore = (isOn) => setOptions({ split: isOn ? "random" : null, time: null, group: null });
  return html`<div id="structure" class="row controls">
    ${menu("time", "Time", times)}
    ${menu("group", "Repeated entity, such as a customer", others)}
    ${checkbox("Neither: test on rows at random", options.split === "random", ignore)}
  </div>
  ${(found.structure.calendar || options.time) && forecasting(found.structure.calendar, others, blanks)}`;
}

/** With a time that the user named, there may be no `calendar`: the forecast then says why. */
function forecasting(/** @type {Described["structure"]["calendar"]} */ calendar, columns, blanks) {
  const series = () => tableOwner.options().series ?? calendar?.series ?? [];
  const tick = ({ name }) =>
    checkbox(name, series().includes(name), (isOn) =>
      setOptions({ series: [...series().filter((own) => own !== name), ...(isOn ? [name] : [])] }),
    );
  const { time, horizon } = orderOf("forecast").reading;
  const boxes = columns.filter(({ name }) => name !== time).map(tick);
  const steps = numberInput(horizon, (own) => setOptions({ horizon: own }), {
    id: "table-horizon",
    min: 1,
  });
  const words = series().length ? `A series for each ${series().join(" and ")}` : "One series";
  return html`<div id="forecasting" class="row">
    ${button("Forecast", () => start("forecast"), { class: blanks ? "" : "primary", disabled: isRunning(orderOf("forecast")) })}
    <label class="inline">Steps ahead ${steps}</label>
    ${calendar && hint(`A step is one ${calendar.step} of ${time}.`)}
    ${details("series", words, html`<div id="table-series" class="row" tabindex="-1">${boxes}</div>`)}
  </div>`;
}

function waysBack(/** @type {import("./work.js").Opened} */ { file, options }) {
  const { previous } = work;
  const isSet = Object.values(options).some((value) => String(value ?? ""));
  return html`<div class="row">
    ${isSet && button("Forget this table's settings", () => openTable(file, {}))}
    ${previous && previous.file.id !== file.id && button(`Back to ${previous.file.name}`, () => openTable(previous.file, previous.options))}
  </div>`;
}
