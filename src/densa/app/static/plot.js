// Draw the rows as points, over the decision boundary or the fitted curve.

import {
  BLUE,
  begin,
  bytes,
  CLASS_COLOURS,
  css,
  INK,
  LINE,
  ORANGE,
  picture,
  signedPicture,
  stroke,
  write,
} from "./canvas.js";
import { $, el, fill } from "./dom.js";

const [SIDE, LETTER_WIDTH] = [80, 7];

/** Pixels for each axis's labels. Those across stand upright if they do not fit side by side. */
function margins({ x, y }) {
  const longest = ({ ticks }) => LETTER_WIDTH * Math.max(...ticks.map(([, text]) => text.length));
  const left = 22 + Math.min(Math.max(longest(y), 34), 84);
  const isUpright = Math.min(longest(x), 64) * x.ticks.length > $("plot").clientWidth - left;
  return { left, bottom: isUpright ? 22 + Math.min(longest(x), 84) : 34, isUpright };
}

/** From places on the two axes to pixels. */
function placer(scene) {
  const [{ clientWidth, clientHeight }, { left, bottom }] = [$("plot"), margins(scene)];
  return (x, y) => [left + x * (clientWidth - left - 1), (1 - y) * (clientHeight - bottom) + 1];
}

export function drawSurface({ scene, frame }) {
  const [{ pen }, at] = [begin($("surface")), placer(scene)];
  const [[left, top], [right, bottom]] = [at(0, 1), at(1, 0)];
  const box = [left, top, right - left, bottom - top];
  $("surface").ariaLabel = `The prediction over ${scene.x.name} and ${scene.y.name}`;
  $("surface").classList.toggle("curve", Boolean(frame.curve));
  if (frame.curve) {
    pen.rect(...box);
    pen.clip();
    stroke(
      pen,
      frame.curve.map((y, n) => at((n + 0.5) / SIDE, y)),
      css(BLUE),
      3,
    );
  } else if (frame.classes) {
    const classes = bytes(frame.classes);
    const colourAt = (n) => CLASS_COLOURS[classes[n]];
    pen.drawImage(
      picture(SIDE, bytes(frame.shades), colourAt, (lead) => lead / 750),
      ...box,
    );
  } else pen.drawImage(signedPicture(SIDE, bytes(frame.shades), 0.6), ...box);
}

export function drawPoints(scene, followed) {
  const [{ pen, height }, at] = [begin($("points")), placer(scene)];
  const { x, y, values, classes, target } = scene;
  const [[left, top], [right, bottom]] = [at(0, 1), at(1, 0)];
  const isCurve = !classes.length && y.name === target.name;
  const shade = (value) =>
    (value < 0.5 ? ORANGE : BLUE).map((c) => 170 + Math.abs(2 * value - 1) * (c - 170));
  const isDrawn = (row) => x.places[row] !== null && y.places[row] !== null;
  for (const [row, value] of values.entries()) {
    if (!isDrawn(row)) continue;
    const colour = classes.length ? CLASS_COLOURS[value] : isCurve ? ORANGE : shade(value);
    const point = at(x.places[row], y.places[row]);
    mark(pen, point, classes.length ? value : 0, colour, row >= scene.training_rows);
  }
  if (isDrawn(followed)) {
    Object.assign(pen, { strokeStyle: INK, lineWidth: 2 });
    pen.beginPath();
    pen.arc(...at(x.places[followed], y.places[followed]), 8, 0, 7);
    pen.stroke();
  }
  stroke(pen, [at(0, 0), at(0, 1), at(1, 1), at(1, 0), at(0, 0)], LINE, 1);
  const [{ isUpright }, room] = [margins(scene), (right - left) / x.ticks.length - 2];
  for (const [place, text] of isUpright ? [] : x.ticks)
    write(pen, text, at(place, 0)[0], bottom + 10, "center", room);
  for (const [place, text] of y.ticks)
    write(pen, text, left - 4, Math.max(at(0, place)[1], 6), "right", left - 18);
  write(pen, x.name, (left + right) / 2, height - 8, "center", right - left);
  pen.rotate(-Math.PI / 2);
  write(pen, y.name, -(top + bottom) / 2, 7, "center", bottom - top);
  for (const [place, text] of isUpright ? x.ticks : [])
    write(pen, text, -bottom - 4, at(place, 0)[0], "right", height - bottom - 18);

  const keys = classes.map((name, n) => key(name, n, CLASS_COLOURS[n]));
  if (!classes.length && !isCurve)
    keys.push(key("low", 0, ORANGE), key(`high ${target.name}`, 0, BLUE));
  const others = scene.columns.some((name) => name !== x.name && name !== y.name);
  const hidden = values.filter((_, row) => !isDrawn(row)).length;
  const notes = [
    others && "The other columns are held at typical values, so points may lie off their colour.",
    hidden && `Rows not drawn, for a missing or rare value: ${hidden.toLocaleString("en")}.`,
  ];
  const lines = notes.filter(Boolean).map((note) => [el("br"), note]);
  fill($("legend"), keys, key("hollow: test row", 0, [86, 98, 112], true), lines);
}

/** Classes differ in shape as well as colour. */
function mark(pen, [x, y], number, colour, isHollow) {
  const corners = [12, 4, 3, 4, 3][number % 5];
  const turn = [0, 0.25, -0.5, 0, 0.5][number % 5] * Math.PI;
  const radius = corners > 4 ? 3 : 4.8 - corners / 4;
  pen.beginPath();
  for (let n = 0; n < corners; n++) {
    const angle = turn + (2 * Math.PI * n) / corners;
    pen.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
  }
  pen.closePath();
  pen.fillStyle = isHollow ? "white" : css(colour);
  Object.assign(pen, {
    strokeStyle: isHollow ? css(colour) : "white",
    lineWidth: isHollow ? 1.3 : 0.6,
  });
  pen.fill();
  pen.stroke();
}

function key(words, ...look) {
  const canvas = el("canvas");
  const { pen } = begin(canvas, 14, 14);
  pen.scale(1.4, 1.4);
  mark(pen, [5, 5], ...look);
  return el("span", {}, canvas, ` ${words}`);
}

/** The row whose point is nearest to a click. */
export function rowAt(scene, { offsetX, offsetY }) {
  const [{ x, y }, at] = [scene, placer(scene)];
  const distances = x.places.map((place, row) => {
    const [across, down] = at(place ?? Infinity, y.places[row] ?? Infinity);
    return Math.hypot(across - offsetX, down - offsetY);
  });
  const least = Math.min(...distances);
  return least < 30 ? distances.indexOf(least) : null;
}
