// Draw the losses by epoch, the scores, and the confusion matrix.

import { begin, INK, LINE, stroke, write } from "./canvas.js";
import { amount, canvas, html, percent, table, tableRow } from "./view.js";

const [LEFT, TOP, BOTTOM] = [44, 8, 18];

export function lossCard(/** @type {View} */ view) {
  const short = (loss) => (loss === null ? "overflow" : loss.toPrecision(3));
  const [training, test] = view.frame.losses.at(-1)?.slice(1).map(short) ?? [];
  const more = {
    id: "losses",
    class: "opaque",
    role: "img",
    "aria-label": "Training and test loss by epoch",
  };
  return html`<section id="loss-card" class="card">
    <div class="heading">
      <h2>Loss</h2>
      <p id="loss-now" class="hint">
        ${view.scene.is_perceptron && "Share of rows wrong: "}
        <span class="key training" /> training ${training} <span class="key" /> test ${test}
      </p>
    </div>
    ${canvas((element) => paintLosses(element, view), more)}
  </section>`;
}

/** Epochs are on a logarithmic axis. */
function paintLosses(element, /** @type {View} */ { scene, frame }) {
  const { pen, width, height } = begin(element);
  const sizes = frame.losses.flatMap(([, ...both]) => both).filter((loss) => loss !== null);
  // A loss that has blown up leaves the plot, rather than flatten the rest.
  const ceiling = Math.max(5 * scene.constant_loss, 2 * Math.min(...sizes));
  const [most, last] = [Math.min(Math.max(...sizes, 0), ceiling) || 1, Math.max(frame.epoch, 10)];
  const x = (epoch) => LEFT + ((width - LEFT - 16) * Math.log(epoch)) / Math.log(last);
  const y = (loss) => TOP + (height - TOP - BOTTOM) * (1 - Math.min((loss ?? Infinity) / most, 3));
  stroke(
    pen,
    [
      [LEFT, TOP],
      [LEFT, y(0)],
      [x(last), y(0)],
    ],
    LINE,
    1,
  );
  write(pen, most.toPrecision(2), LEFT - 5, TOP, "right");
  write(pen, "0", LEFT - 5, y(0), "right");
  for (let epoch = 1; epoch <= last; epoch *= 10) {
    write(pen, epoch > 1 ? amount(epoch) : "epoch 1", x(epoch), height - 7, "center");
  }
  pen.setLineDash([5, 3]);
  stroke(
    pen,
    frame.losses.map(([epoch, loss]) => [x(epoch), y(loss)]),
    "#7d8896",
    1.5,
  );
  pen.setLineDash([]);
  stroke(
    pen,
    frame.losses.map(([epoch, , loss]) => [x(epoch), y(loss)]),
    INK,
    2,
  );

  if (frame.best) {
    stroke(
      pen,
      [
        [x(frame.best), TOP],
        [x(frame.best), y(0)],
      ],
      "#009e73",
      1.5,
    );
    const side = x(frame.best) > width / 2 ? -1 : 1;
    write(
      pen,
      `best: epoch ${amount(frame.best)}`,
      x(frame.best) + 6 * side,
      TOP + 4,
      side > 0 ? "left" : "right",
    );
  }
}

export function scoreCard(
  /** @type {View} */ { scene: { classes }, frame: { scores, confusion } },
) {
  const [training, test] = scores.map(confusion ? percent : amount);
  const isMany = classes.length > 2;
  const titles = isMany
    ? ["Test: predicted", ...classes]
    : ["Test rows", ...classes.map((name) => `predicted ${name}`)];
  const rows = confusion?.map(
    (counts, actual) => html`<tr>
      <th scope="row">actually ${classes[actual]}</th>
      ${counts.map((own, n) => html`<td class=${n === actual ? "right" : ""}>${own}</td>`)}
    </tr>`,
  );
  const errors = [tableRow("training rows", [training]), tableRow("test rows", [test])];
  return html`<section id="score-card" class="card">
    <div class="heading">
      <h2>${confusion ? "Accuracy" : "Error (RMSE)"}</h2>
      <p id="scores" class="hint">${confusion && `training ${training}, test ${test}`}</p>
    </div>
    <div id="confusion" class="scroll">
      ${table(rows ? titles : [], rows ?? errors, { class: isMany ? "many" : "" })}
    </div>
  </section>`;
}
