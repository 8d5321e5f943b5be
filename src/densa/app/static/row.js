// One row as a form, with the model's answer beside it.

import { $, amount, el, field, fill, hint, percent, sameInCode, select, warnings } from "./dom.js";
import { call } from "./server.js";
import { keep, work } from "./work.js";

const isAsking = {};

export function drawForm(model) {
  const onchange = async ({ target }) => {
    const number = Math.max(Math.round(target.value), 1) - 1;
    const row = await call("row", { model: model.file.id, reading: model.reading, number });
    Object.assign(model, { values: row.values, number: row.number });
    fill($("one"), drawForm(model));
  };
  const start = el("input", {
    id: "start",
    type: "number",
    min: 1,
    value: model.number + 1,
    onchange,
  });
  ask();
  return [
    el(
      "div.heading",
      {},
      el("h2", {}, "Change a row, and watch the prediction"),
      model.reading ? el("label.inline", {}, "Start from row", start) : hint(model.file.name),
    ),
    el(
      "div.split",
      {},
      el(
        "div.fields.scroll",
        {},
        model.fields.map((own) => control(own, model.values)),
      ),
      el("div", {}, el("div", { id: "answer", ariaLive: "polite" }), el("div", { id: "reasons" })),
    ),
    el("div", { id: "row-code-holder" }),
  ];
}

function control({ name, levels, range }, values) {
  const set = (value) => {
    values[name] = value;
    ask();
  };
  if (levels)
    return field(
      name,
      select(`field ${name}`, [...levels, [null, "(missing)"]], values[name], set),
    );
  const box = el("input", { value: values[name] ?? "", placeholder: "missing", ariaLabel: name });
  box.oninput = () => set(box.value || null);
  if (!range) return field(name, box);
  const step = 10 ** Math.floor(Math.log10((range[1] - range[0]) / 50 || 1));
  const [min, max] = [Math.floor(range[0] / step) * step, range[1] + step];
  const slider = el("input", {
    type: "range",
    min: +min.toPrecision(12),
    max,
    step,
    value: values[name],
    tabIndex: -1,
    ariaHidden: true,
  });
  const follow = (from, to) => () => {
    to.value = from.value;
    set(from.value === "" ? null : from.valueAsNumber);
  };
  Object.assign(box, { type: "number", step: "any", oninput: follow(box, slider) });
  slider.oninput = follow(slider, box);
  return field(name, [box, slider]);
}

function ask() {
  keep();
  keepAsking("answer", showAnswer);
  keepAsking("reasons", showReasons);
}

/** One request of a kind at a time, and another only if the row has changed meanwhile. */
async function keepAsking(name, show) {
  if (isAsking[name]) return;
  isAsking[name] = true;
  const request = () => ({ model: work.model.file.id, values: work.model.values });
  for (let asked; asked !== JSON.stringify(request()); ) {
    asked = JSON.stringify(request());
    const refuse = ({ message }) => name === "answer" && warnings([message]);
    const shown = await call(name, request()).then(show, refuse);
    fill($(name), shown);
  }
  isAsking[name] = false;
}

function showAnswer(answer) {
  const { prediction, probabilities, range } = answer;
  const chances = probabilities.map(([label, share]) => bar(label, 0, share, percent(share)));
  const ends = range && `${amount(range.low)} to ${amount(range.high)}`;
  fill($("row-code-holder"), sameInCode("row", answer));
  return [
    hint(work.model.target),
    el("p.prediction", {}, chances.length ? prediction : amount(prediction)),
    range && el("p.range", {}, `${100 * range.level}% range: ${ends}`),
    chances,
    warnings(answer.warnings),
  ];
}

function showReasons({ reasons, base, label }) {
  if (!reasons.length) return hint("This model was saved without what reasons need.");
  const largest = Math.max(...reasons.map(([, value]) => Math.abs(value))) || 1;
  const figure = label === null ? (value) => amount(+value.toPrecision(3)) : percent;
  const what = label === null ? "the prediction" : `the chance of “${label}”`;
  return [
    el("h3", {}, "Why"),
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
  return el("div.reason", {}, el("span", {}, words), el("i", { style }), el("span", {}, figure));
}
