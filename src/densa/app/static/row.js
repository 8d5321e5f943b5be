// One row as a form, with the model's answer beside it.

import { failure, findings } from "./options.js";
import { answerTo } from "./server.js";
import {
  amount,
  field,
  hint,
  html,
  input,
  numberInput,
  percent,
  redraw,
  sameInCode,
  select,
} from "./view.js";

/**
 * The values are the typed ones, over those of the table's row or else typical ones.
 * @param {NonNullable<typeof import("./work.js").work.model>} model
 * @param {{target: string, fields: Field[]}} about
 */
export function rowForm(model, { target, fields }, isStale) {
  const [id, reading] = [model.file.id, model.trained?.order.reading];
  const row = reading && answerTo("row", id, { model: id, reading, number: model.row });
  const typical = fields.map(({ name, value }) => [name, value]);
  const values = new Map([...typical, ...(row?.value?.values ?? []), ...model.edits]);
  const set = (name) => (value) => {
    model.edits = [...model.edits.filter(([own]) => own !== name), [name, value]];
    redraw();
  };
  const startFrom = (number) => {
    Object.assign(model, { row: number, edits: [] });
    redraw();
  };
  const ask = (name) =>
    row?.isBehind && !row.value
      ? { isBehind: true }
      : answerTo(name, id, { model: id, values: Object.fromEntries(values) });
  const [answer, reasons] = [ask("answer"), ask("reasons")];
  const csv = answer.value && `data:text/csv,${encodeURIComponent(answer.value.csv)}`;
  return html`<section id="one" key=${id} class="card ${isStale ? "stale" : ""}">
    <div class="heading">
      <h2>Change a row, and watch the prediction${isStale && " (out of date)"}</h2>
      ${row && html`<label class="inline">Start from row ${numberInput(model.row, startFrom, { id: "start-row", min: 1 })}</label>`}
    </div>
    ${row && html`<p id="row-name" aria-busy=${row.isBehind}>${row.error?.message ?? row.value?.name ?? "…"}</p>`}
    <div class="split">
      <div class="fields scroll">${fields.map((own) => control(own, values.get(own.name), set(own.name)))}</div>
      <div>
        <div id="answer" aria-live="polite" aria-busy=${answer.isBehind || Boolean(row?.isBehind)}>
          ${answer.error ? failure(answer.error) : answer.value && prediction(target, answer.value)}
        </div>
        <div id="reasons" aria-busy=${reasons.isBehind || Boolean(row?.isBehind)}>
          ${!reasons.error && reasons.value && why(reasons.value)}
        </div>
      </div>
    </div>
    ${csv && sameInCode("row", answer.value, html`<p><a href=${csv} download="row.csv">Download row.csv</a>, which the command reads.</p>`)}
  </section>`;
}

function control(/** @type {Field} */ { name, unit, levels, examples, range }, value, set) {
  const title = unit ? `${name} (${unit})` : name;
  if (levels) return field(title, select([...levels, [null, "(missing)"]], value, set));
  const more = { placeholder: "missing", "aria-label": name };
  if (!range) {
    const list = examples && `examples of ${name}`;
    return field(title, [
      input(value, (text) => set(text || null), { ...more, list }),
      list &&
        html`<datalist id=${list}>${examples.map((own) => html`<option value=${own} />`)}</datalist>`,
    ]);
  }
  const step = 10 ** Math.floor(Math.log10((range[1] - range[0]) / 50 || 1));
  const [min, max] = [+(Math.floor(range[0] / step) * step).toPrecision(12), range[1] + step];
  const use = (text) => set(text === "" ? null : Number(text));
  return field(title, [
    input(value, use, { ...more, type: "number", step: "any" }),
    input(value, use, { type: "range", min, max, step, tabindex: -1, "aria-hidden": true }),
  ]);
}

function prediction(target, /** @type {Answer} */ answer) {
  const { probabilities, range } = answer;
  return html`
    ${hint(target)}
    <p class="prediction">${probabilities.length ? answer.prediction : amount(answer.prediction)}</p>
    ${range && html`<p class="range">${100 * range.level}% range: ${amount(range.low)} to ${amount(range.high)}</p>`}
    ${probabilities.map(([label, share]) => bar(label, 0, share, percent(share)))}
    ${findings(answer.findings)}`;
}

function why(/** @type {Reasons} */ { reasons, base, label }) {
  if (!reasons.length) return hint("This model was saved without what reasons need.");
  const largest = Math.max(...reasons.map(([, value]) => Math.abs(value))) || 1;
  const figure = label === null ? (value) => amount(+value.toPrecision(3)) : percent;
  const what = label === null ? "the prediction" : `the chance of “${label}”`;
  return [
    html`<h3>Why</h3>`,
    hint(`What each column adds to ${what}, from ${figure(base)} on average.`),
    reasons.map(([name, value]) =>
      bar(name, 0.5, 0.5 + value / largest / 2, `${value > 0 ? "+" : ""}${figure(value)}`),
    ),
  ];
}

/** A bar from one share of its width to another: blue if it runs right, orange if left. */
function bar(words, from, to, figure) {
  const style = {
    marginLeft: `${100 * Math.min(from, to)}%`,
    width: `${100 * Math.abs(to - from)}%`,
    background: `var(--${to < from ? "orange" : "blue"})`,
  };
  return html`<div class="reason"><span>${words}</span><i style=${style} /><span>${figure}</span></div>`;
}
