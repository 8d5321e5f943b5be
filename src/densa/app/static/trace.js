// The followed row's numbers: each unit's sum, output and gradient, and each weight's step.

import { amount, button, details, html, memo, numberInput, table, tableRow } from "./view.js";

// Up to here every weight is listed; past it, those of the chosen unit.
const FEW_WEIGHTS = 40;
// More than this would push the units out of sight, so they are folded away.
const FEW_INPUTS = 6;
const WEIGHT = { step: "any", min: -1e6, max: 1e6 };

/** @type {{scene: Scene, trace: Trace} | null} It stays, dimmed, while the network plays. */
let last = null;

function fixed(value) {
  if (value === undefined) return "";
  const isPlain = value === 0 || (Math.abs(value) >= 5e-5 && Math.abs(value) < 1e6);
  return isPlain ? value.toFixed(4) : (value?.toExponential(1) ?? "overflow");
}

export function traceTables(/** @type {View} */ { scene, trace, unit }, asked, actions) {
  if (trace) last = { scene, trace };
  const shown = last?.scene === scene && last.trace;
  return html`<div id="trace" class=${trace ? "" : "stale"}>
    ${shown && html`<p>${summary(shown, asked)}</p>`}
    ${shown && memo([shown, unit, actions.unconfirmed], () => tables(scene, shown, unit, actions))}
  </div>`;
}

function tables(
  /** @type {Scene} */ scene,
  /** @type {Trace} */ trace,
  unit,
  { unconfirmed, assign, chooseUnit },
) {
  const { layers, inputs } = trace;
  const nameOf = (layer, n) => {
    const outputs = trace.output_names;
    if (layer === layers.length) return outputs.length > 1 ? `output ${outputs[n]}` : "output";
    return layer ? `h${layer}.${n + 1}` : inputs[n].name;
  };
  const units = layers.flatMap(({ sums }, below) => sums.map((_, n) => ({ layer: below + 1, n })));
  const chosen = unit ?? units[0];
  const isChosen = ({ layer, n }) => layer === chosen.layer && n === chosen.n;
  const listsAll = scene.parameters <= FEW_WEIGHTS;
  const foldsInputs = inputs.length > FEW_INPUTS;

  const inputRows = inputs.map(({ name, raw, value }) =>
    tableRow(name, [typeof raw === "number" ? amount(raw) : (raw ?? "missing"), fixed(value), ""]),
  );
  const unitRows = units.map((own) => {
    const [{ sums, outputs, gradients }, name] = [layers[own.layer - 1], nameOf(own.layer, own.n)];
    const more = { class: "quiet", "aria-pressed": isChosen(own) };
    const title = listsAll ? name : button(name, () => chooseUnit(own), more);
    return tableRow(title, [sums[own.n], outputs[own.n], gradients?.bias[own.n]].map(fixed));
  });

  const weightRows = ({ layer, n }) => {
    const { parameters, gradients, stepped, sums } = layers[layer - 1];
    const before = layers.slice(0, layer - 1).map((own) => own.parameters);
    const first = before.reduce(
      (count, own) => count + (own.weights.length + 1) * own.bias.length,
      0,
    );
    return [...parameters.weights, parameters.bias].map((weights, from) => {
      const isBias = from === parameters.weights.length;
      const name = `${isBias ? "bias" : nameOf(layer - 1, from)} → ${nameOf(layer, n)}`;
      const number = first + from * sums.length + n;
      const more = { ...WEIGHT, "aria-label": name };
      const value = unconfirmed[number] ?? Number(weights[n].toFixed(4));
      const box = numberInput(value, (own) => assign(number, own), more);
      const figures = [gradients, stepped].map(
        (own) => (isBias ? own?.bias : own?.weights[from])?.[n],
      );
      return tableRow(name, [box, ...figures.map(fixed)], { key: number });
    });
  };

  const panel = (id, title, titles, rows) =>
    html`<div><h3>${title}</h3><div id=${id} class="scroll">${table(titles, rows)}</div></div>`;
  const hasLoss = trace.loss !== null;
  return [
    panel(
      "units",
      "Forward, and back",
      ["", foldsInputs ? "sum" : "raw value or sum", "output", "gradient of the sum"],
      [!foldsInputs && inputRows, unitRows],
    ),
    panel(
      "weights",
      `Weights, and one step of ${hasLoss ? "plain descent" : "the perceptron rule"} at rate ${trace.learning_rate}`,
      ["", "weight (type one)", "gradient", "after the step"],
      (listsAll ? units : [chosen]).map(weightRows),
    ),
    foldsInputs &&
      details(
        "trace-inputs",
        `This row's ${inputs.length} inputs`,
        table(["", "raw value", "input"], inputRows),
      ),
    hasLoss &&
      details(
        "trace-command",
        "The same from the downloaded model",
        html`<pre>${trace.command}</pre>`,
      ),
  ];
}

function summary(/** @type {Trace} */ trace, asked) {
  const { row, place, is_test, label, prediction, probabilities, loss, loss_after } = trace;
  const chance = probabilities ? `, with probability ${fixed(probabilities[prediction])}` : "";
  return [
    `Row ${row}${place ? ` (${place})` : ""}${row === asked ? "" : `, the nearest to ${asked} in use,`} `,
    `is a ${is_test ? "test" : "training"} row, and its answer is ${label}. `,
    `The network says ${typeof prediction === "number" ? amount(prediction) : prediction}${chance}. `,
    loss !== null &&
      `Its loss is ${fixed(loss)}, and would be ${fixed(loss_after)} after the step. `,
    is_test && "A test row is never learned from, so “One row” takes the next training row.",
  ];
}

/** What “One row” did, since the table has moved on to the next row. */
export function stepWords({ row, loss, loss_after, was_right }) {
  if (loss === null)
    return `Row ${row} was ${was_right ? "right, so the weights stay" : "wrong, so the weights moved"}.`;
  const verb = loss_after < loss ? "lowered" : loss_after > loss ? "raised" : "took";
  return `The step on row ${row} ${verb} its loss from ${fixed(loss)} to ${fixed(loss_after)}.`;
}
