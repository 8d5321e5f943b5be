// Draw the losses by epoch, the scores, and the confusion matrix.

import { begin, INK, LINE, stroke, write } from "./canvas.js";
import { $, amount, el, fill, percent, table, tableRow } from "./dom.js";

const [LEFT, TOP, BOTTOM] = [44, 8, 18];

/** Epochs are on a logarithmic axis. */
export function drawLosses({ scene, frame }, isStep) {
  const { pen, width, height } = begin($("losses"));
  const sizes = frame.losses.flatMap(([, ...both]) => both).filter((loss) => loss !== null);
  // A loss that has blown up leaves the plot, rather than flatten the rest.
  const ceiling = Math.max(5 * scene.constant_loss, 2 * Math.min(...sizes));
  const [most, last] = [Math.min(Math.max(...sizes, 0), ceiling) || 1, Math.max(frame.epoch, 10)];
  const x = (epoch) => LEFT + ((width - LEFT - 16) * Math.log(epoch)) / Math.log(last);
  const y = (loss) => TOP + (height - TOP - BOTTOM) * (1 - Math.min((loss ?? Infinity) / most, 3));
  const short = (loss) => (loss === null ? "overflow" : loss.toPrecision(3));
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

  const [best, now] = [frame.losses.find(([epoch]) => epoch === frame.best), frame.losses.at(-1)];
  if (best) {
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
  const [training, test] = [1, 2].map((n) => (now ? short(now[n]) : ""));
  const keys = [
    el("span.key.training"),
    ` training ${training}\u2003`,
    el("span.key"),
    ` test ${test}`,
  ];
  fill($("loss-now"), isStep && "Share of rows wrong:\u2003", keys);
}

export function drawScores({ scene: { classes }, frame: { scores, confusion } }) {
  const [training, test] = scores.map(confusion ? percent : amount);
  $("metric").textContent = confusion ? "Accuracy" : "Error (RMSE)";
  $("scores").textContent = confusion ? `training ${training}, test ${test}` : "";
  const rows = confusion?.map((counts, actual) =>
    tableRow(
      `actually ${classes[actual]}`,
      counts.map((count, n) => el(n === actual ? "td.right" : "td", {}, count)),
    ),
  );
  const isMany = classes.length > 2;
  const titles = isMany
    ? ["Test: predicted", ...classes]
    : rows && ["Test rows", ...classes.map((name) => `predicted ${name}`)];
  const errors = [tableRow("training rows", [training]), tableRow("test rows", [test])];
  const shown = table(titles ?? [], rows ?? errors);
  shown.classList.toggle("many", isMany);
  fill($("confusion"), shown);
}
