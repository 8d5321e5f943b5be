// The playground's controls. Each calls `change` with the settings that it alters.

import { $, button, checkbox, details, el, field, fill, select } from "./dom.js";
import { chooseFile, limits } from "./server.js";
import { STORIES } from "./settings.js";
import { work } from "./work.js";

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

/** `table` is the user's own, if that is what the scene shows. */
export function drawControls(settings, scene, table, actions) {
  const { change } = actions;
  const isStep = settings.activation === "step";
  const menu = (name, words, choices, disabled = isStep) =>
    field(
      words,
      select(name, choices, settings[name], (v) => change({ [name]: v }), { disabled }),
    );
  const tick = (name, words) => checkbox(name, words, settings[name], (v) => change({ [name]: v }));
  const stories = Object.entries(STORIES).map(([name, { title }]) => [name, title]);
  const own = table?.name ?? work.table?.file.name;
  const data = Object.entries({ ...DATA, ...(own && { table: own }) });
  const onchange = (event) => change({ seed: event.target.valueAsNumber });
  const wide = (element) => Object.assign(element, { className: `${element.className} wide` });
  fill(
    $("settings"),
    wide(
      field("Story", select("stories", [["", "None"], ...stories], settings.story, actions.tell)),
    ),
    el("h2", {}, "Data"),
    wide(menu("data", "Table", data, false)),
    wide(button("Open your own…", () => chooseFile(actions.useFile))),
    table && scene && wide(targetMenu(scene, table, actions)),
    scene &&
      scene.columns.length + settings.drop.length > 2 &&
      wide(inputs(settings, scene, change)),
    field(
      "Seed",
      el("input", { id: "seed", type: "number", min: 0, value: settings.seed, onchange }),
    ),
    wide(tick("scaled", "Scale inputs")),
    el("h2", {}, "Learning"),
    menu("activation", "Activation", ACTIVATIONS, false),
    menu("optimizer", "Optimiser", ["sgd", "momentum", "nesterov", "adam"]),
    menu("rate", "Rate", RATES, false),
    menu("batch", "Batch", [1, 4, 16, 32, 64, 128, 512]),
    menu("decay", "Weight decay", [0, 0.001, 0.01, 0.03, 0.1, 0.3, 1]),
    menu("dropout", "Dropout", [0, 0.1, 0.2, 0.3, 0.5]),
    isStep
      ? tick("bias", "Bias")
      : scene?.classes.length > 0 && menu("loss", "Loss", ["log", "squared"]),
  );
  fill($("layers"), !isStep && layers(settings.hidden, (hidden) => change({ hidden })));
  fill($("axes"), scene?.columns.length + !scene?.classes.length > 2 && axes(scene, change));
}

function targetMenu(scene, { names }, { useTarget }) {
  return field("Target", select("playground-target", names, scene.target.name, useTarget));
}

function inputs({ drop }, scene, change) {
  const use = (name) => (isUsed) =>
    change({ drop: isUsed ? drop.filter((other) => other !== name) : [...drop, name] });
  const names = [...new Set([...scene.columns, ...drop])].sort();
  const boxes = names.map((name) => checkbox(`use ${name}`, name, !drop.includes(name), use(name)));
  const list = el("div.scroll", { id: "input-list" }, boxes);
  return details("inputs", `${scene.columns.length} columns in use`, list);
}

function layers(hidden, setTo) {
  const steppers = hidden.map((value, n) => {
    const resize = (units) => setTo(hidden.toSpliced(n, 1, ...(units === 0 ? [] : [units])));
    const named = (words) => ({ id: `${words} ${n}`, ariaLabel: `${words} in layer ${n + 1}` });
    const onchange = (event) => resize(event.target.valueAsNumber);
    return el(
      "span.stepper",
      {},
      button("−", () => resize(value - 1), named("Remove a unit")),
      el("input", {
        type: "number",
        min: 0,
        max: limits.units,
        value,
        onchange,
        ...named("Units"),
      }),
      button("+", () => resize(value + 1), named("Add a unit")),
    );
  });
  const add = button("Add layer", () => setTo([...hidden, hidden.at(-1) ?? 4]), {
    className: "quiet",
  });
  const more = { className: "quiet", disabled: !hidden.length };
  return [
    steppers,
    el(
      "span",
      {},
      add,
      button("Remove layer", () => setTo(hidden.slice(0, -1)), more),
    ),
  ];
}

function axes({ x, y, columns, target }, change) {
  const others = [...columns, target.name].filter((name) => name !== x.name);
  return [
    select("x", columns, x.name, (name) => change({ x: name }), { ariaLabel: "Column across" }),
    select("y", others, y.name, (name) => change({ y: name }), { ariaLabel: "Column up" }),
  ];
}
