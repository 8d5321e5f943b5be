// Draw the network: an edge for each weight, and in each unit its output over the plot.

import { BLUE, begin, bytes, css, INK, ORANGE, signedPicture, write } from "./canvas.js";
import { canvas, count, html } from "./view.js";

const SIDE = 20;
let boxes = [];

export function networkPicture(/** @type {View} */ view, chooseUnit) {
  const { scene, frame } = view;
  const counts = [scene.inputs.length, ...frame.weights.map((matrix) => matrix[0].length)];
  const onClick = (event) => {
    const box = unitAt(event);
    if (box) chooseUnit({ layer: box.layer, n: box.n });
  };
  const picture = canvas((element) => paint(element, view, counts), {
    id: "network",
    class: "opaque",
    role: "img",
    "aria-label": `A network of ${scene.sizes.join(", ")} units`,
    style: { flexBasis: `${Math.max(280, 21 * Math.max(...counts) + 16)}px` },
    onClick,
  });
  return html`${picture}
    <p class="hint">
      <span id="parameters">${count(scene.parameters)} parameters: </span>
      <span class="key positive" /> positive, <span class="key negative" /> negative. Each square is a unit's output over the plot.
    </p>`;
}

function paint(element, /** @type {View} */ { scene, frame, trace, unit }, counts) {
  const { pen, width, height } = begin(element);
  const outputs = scene.classes.length ? scene.classes.slice(-counts.at(-1)) : [];
  const positive = outputs.length === 1 && `= ${outputs[0]}`;
  if (outputs.length < 2) outputs[0] = scene.target.name;
  const [left, right] = [scene.inputs, [...outputs, positive || ""]].map(
    (names, side) =>
      8 +
      Math.min(
        width / (4 + 2 * side),
        Math.max(...names.map((name) => pen.measureText(name).width)),
      ),
  );
  const columns = counts.map((count, layer) => {
    const gap = Math.min((height - 16) / count, 84);
    const size = Math.min(gap - 4, 44, (width - left - right) / counts.length / 1.5);
    const x = left + ((width - left - right - size) * layer) / (counts.length - 1);
    const top = (height - 16 - gap * count + gap - size) / 2;
    return Array.from({ length: count }, (_, n) => ({ x, y: top + gap * n, size, gap, layer, n }));
  });
  boxes = columns.slice(1).flat();
  for (const [layer, matrix] of frame.weights.entries())
    edges(pen, matrix, columns[layer], columns[layer + 1]);

  for (const [layer, responses] of [scene.input_responses, ...frame.responses].entries()) {
    const pictures = signedPicture(SIDE, bytes(responses), 0.85);
    for (const { x, y, size, gap, n } of columns[layer]) {
      const isChosen = unit?.layer === layer && unit.n === n;
      pen.drawImage(pictures, 0.5, SIDE * n + 0.5, SIDE - 1, SIDE - 1, x, y, size, size);
      Object.assign(pen, { strokeStyle: isChosen ? INK : "#8893a0", lineWidth: isChosen ? 3 : 1 });
      pen.strokeRect(x, y, size, size);
      if (layer === 0) write(pen, scene.inputs[n], x - 6, y + size / 2, "right", left - 7);
      if (layer === counts.length - 1) {
        const [across, down] = [x + size + 6, y + size / 2];
        write(pen, outputs[n], across, positive ? down - 7 : down, "left", right - 7);
        if (positive) write(pen, positive, across, down + 7, "left", right - 7);
      }
      if (!trace || gap - size < 16) continue;
      const value = layer
        ? trace.layers[layer - 1].outputs[n]
        : trace.inputs[scene.drawn_inputs[n]].value;
      write(pen, value.toFixed(2), x + size / 2, y + size + 10, "center");
    }
    const [{ x, size }, more] = [columns[layer][0], scene.sizes[layer] - counts[layer]];
    if (more) write(pen, `+ ${more} more`, x + size / 2, height - 8, "center");
  }
}

function edges(pen, matrix, sources, targets) {
  const thinning = Math.min(1, 9 / Math.sqrt(sources.length * targets.length));
  for (const from of sources) {
    for (const to of targets) {
      const weight = matrix[from.n][to.n];
      const strength = Math.tanh(Math.abs(weight) / 2);
      const [x0, y0, y1] = [from.x + from.size, from.y + from.size / 2, to.y + to.size / 2];
      pen.strokeStyle = css(weight < 0 ? ORANGE : BLUE, (0.15 + 0.7 * strength) * thinning);
      pen.lineWidth = 0.6 + 2.6 * strength * thinning;
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.lineTo(to.x, y1);
      pen.stroke();
    }
  }
}

const unitAt = ({ offsetX, offsetY }) =>
  boxes.find(
    ({ x, y, size }) => Math.hypot(offsetX - x - size / 2, offsetY - y - size / 2) < 0.7 * size,
  );
