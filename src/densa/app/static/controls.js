// The playground's controls. Each shows the page's settings, and changes them as they are then.

import { change, ownTable, state, tell, useFile } from "./playground.js";
import { limits } from "./server.js";
import { STORIES } from "./settings.js";
import { button, checkbox, details, field, html, numberInput, select } from "./view.js";
import { chooseFile, work } from "./work.js";

const DATA = {
  xor: "XOR",
  circles: "Circles",
  moons: "Moons",
  spiral: "Spiral",
  line: "Line",
  curve: "A curve to fit",
  wdbc: "Sample: tumours",
  churn: "Sample: churn",
};
const ACTIVATIONS = ["relu", "tanh", "sigmoid", "silu", "identity", ["step", "step (perceptron)"]];
const RATES = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 1, 1.5, 3, 10];
const WIDE = { class: "wide" };

/** Controls that depend on the `scene` come last, so that an answer moves none of the others. */
export function settingsForm(/** @type {Scene=} */ scene) {
  const { settings } = state;
  const isStep = settings.activation === "step";
  const menu = (name, words, choices, disabled = isStep) =>
    field(
      words,
      select(choices, settings[name], (v) => change({ [name]: v }), { id: name, disabled }),
    );
  const tick = (name, words) =>
    checkbox(words, settings[name], (v) => change({ [name]: v }), { id: name });
  const stories = Object.entries(STORIES).map(([name, { title }]) => [name, title]);
  const own = settings.data === "table" ? settings.table || "Your table" : work.table?.file.name;
  const tables = Object.entries({ ...DATA, ...(own && { table: own }) });
  const chooseData = (data) => change(data === "table" ? ownTable() : { data });
  const typed = Object.keys(settings.weights).length;
  return html`<div id="settings" class="card" role="group" aria-label="Settings">
    ${field("Story", select([["", "None"], ...stories], settings.story, tell), WIDE)}
    <h2>Data</h2>
    ${field("Table", select(tables, settings.data, chooseData, { id: "data" }), WIDE)}
    ${button("Open your own…", () => chooseFile(useFile), WIDE)}
    ${field(
      "Seed",
      numberInput(settings.seed, (seed) => change({ seed }), {
        id: "seed",
        min: 0,
        max: 2 ** 32 - 1,
      }),
    )}
    ${tick("scaled", "Scale inputs")}
    <h2>Learning</h2>
    ${menu("activation", "Activation", ACTIVATIONS, false)}
    ${menu("optimizer", "Optimiser", ["sgd", "momentum", "nesterov", "adam"])}
    ${menu("rate", "Rate", RATES, false)}
    ${menu("batch", "Batch", [1, 4, 16, 32, 64, 128, 512])}
    ${menu("decay", "Weight decay", [0, 0.001, 0.01, 0.03, 0.1, 0.3, 1])}
    ${menu("dropout", "Dropout", [0, 0.1, 0.2, 0.3, 0.5])}
    ${isStep ? tick("bias", "Bias") : menu("loss", "Loss", ["log", "squared"], scene?.classes.length === 0)}
    ${scene && settings.data === "table" && targetMenu(scene)}
    ${scene && scene.columns.length + settings.drop.length > 2 && inputs(scene)}
    ${typed > 0 && button("Forget the typed weights", () => change({ weights: {} }, { reset: true }), WIDE)}
  </div>`;
}

function targetMenu(/** @type {Scene} */ { names, target }) {
  const reading = () => JSON.parse(state.settings.reading || "{}");
  const choose = (name) =>
    change({ reading: JSON.stringify({ ...reading(), target: name, task: undefined }) });
  const chosen = reading().target ?? target.name;
  return field("Target", select(names, chosen, choose, { id: "playground-target" }), WIDE);
}

function inputs(/** @type {Scene} */ scene) {
  const use = (name) => (isUsed) => {
    const others = state.settings.drop.filter((other) => other !== name);
    change({ drop: isUsed ? others : [...others, name] });
  };
  const { drop } = state.settings;
  const boxes = scene.choices.map((name) => checkbox(name, !drop.includes(name), use(name)));
  const used = scene.choices.filter((name) => !drop.includes(name)).length;
  return details("inputs", `${used} columns in use`, html`<div class="scroll">${boxes}</div>`);
}

/** The buttons come first, so that they stay where they are as layers come and go. */
export function layerControls() {
  const layers = () => (state.settings.activation === "step" ? [] : state.settings.hidden);
  const resize = (n, units) => {
    if (units <= limits.units)
      change({ hidden: layers().toSpliced(n, 1, ...(units ? [units] : [])) });
  };
  const steppers = layers().map((units, n) => {
    const named = (words, more) => ({ "aria-label": `${words} in layer ${n + 1}`, ...more });
    const range = { id: `units-${n + 1}`, min: 1, max: limits.units, whenDone: true };
    return html`<span class="stepper">
      ${button("−", () => resize(n, Math.max(layers()[n] - 1, 1)), named("Remove a unit", { disabled: units <= 1 }))}
      ${numberInput(units, (typed) => resize(n, typed), named("Units", range))}
      ${button("+", () => resize(n, layers()[n] + 1), named("Add a unit", { disabled: units >= limits.units }))}
    </span>`;
  });
  // A step has no gradient to pass back, so a perceptron that gets a layer gets a smooth activation.
  const add = () =>
    change({
      hidden: [...layers(), layers().at(-1) ?? 4].slice(0, limits.layers),
      ...(state.settings.activation === "step" && { activation: "tanh", rate: 0.01 }),
    });
  return html`<div id="layers">
    ${button("Add layer", add, { class: "quiet", disabled: steppers.length >= limits.layers })}
    ${button("Remove layer", () => change({ hidden: layers().slice(0, -1) }), { class: "quiet", disabled: !steppers.length })}
    ${steppers}
  </div>`;
}

export function axisMenus(/** @type {Scene} */ { x, y, columns, target, classes }) {
  if (columns.length + Number(!classes.length) <= 2) return null;
  const across = columns.includes(state.settings.x) ? state.settings.x : x.name;
  const others = [...columns, target.name].filter((name) => name !== across);
  const up = [state.settings.y, y.name, ...others].find((name) => others.includes(name));
  return html`<div id="axes">
    ${select(columns, across, (name) => change({ x: name }), { "aria-label": "Column across" })}
    ${select(others, up, (name) => change({ y: name }), { "aria-label": "Column up" })}
  </div>`;
}
