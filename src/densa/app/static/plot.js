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
import { canvas, count, html, memo } from "./view.js";

const [SIDE, LETTER_WIDTH] = [80, 7];

/** `followed` is a row's number, and `follow` is called with that of a clicked point. */
export function plot(/** @type {View} */ { scene, frame }, followed, follow) {
  const surface = canvas((element) => paintSurface(element, scene, frame), {
    id: "surface",
    class: frame.curve ? "curve" : "",
    role: "img",
    "aria-label": `The prediction over ${scene.x.name} and ${scene.y.name}`,
  });
  const points = () =>
    canvas((element) => paintPoints(element, scene, scene.numbers.indexOf(followed)), {
      id: "points",
      onClick: (event) => follow(scene.numbers[rowAt(scene, event)] ?? followed),
    });
  return html`<div id="plot">${surface}${memo([scene, followed, innerWidth], points)}</div>
    ${memo([scene], () => legend(scene))}`;
}

const isDrawn = (/** @type {Scene} */ { x, y }, row) =>
  [x, y].every(({ places }) => typeof places[row] === "number");
const isCurve = (/** @type {Scene} */ { classes, y, target }) =>
  !classes.length && y.name === target.name;

/** Pixels for each axis's labels. Those across stand upright if they do not fit side by side. */
function margins(element, /** @type {Scene} */ { x, y }) {
  const longest = ({ ticks }) => LETTER_WIDTH * Math.max(...ticks.map(([, text]) => text.length));
  const left = 22 + Math.min(Math.max(longest(y), 34), 84);
  const isUpright = Math.min(longest(x), 64) * x.ticks.length > element.clientWidth - left;
  return { left, bottom: isUpright ? 22 + Math.min(longest(x), 84) : 34, isUpright };
}

/** From places on the two axes to pixels. */
function placer(element, scene) {
  const [{ clientWidth, clientHeight }, { left, bottom }] = [element, margins(element, scene)];
  return (x, y) => [left + x * (clientWidth - left - 1), (1 - y) * (clientHeight - bottom) + 1];
}

function paintSurface(element, /** @type {Scene} */ scene, /** @type {Frame} */ frame) {
  const [{ pen }, at] = [begin(element), placer(element, scene)];
  const [[left, top], [right, bottom]] = [at(0, 1), at(1, 0)];
  /** @type {[number, number, number, number]} */
  const box = [left, top, right - left, bottom - top];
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

function paintPoints(element, /** @type {Scene} */ scene, followed) {
  const [{ pen, height }, at] = [begin(element), placer(element, scene)];
  const { x, y, values, classes } = scene;
  const [[left, top], [right, bottom]] = [at(0, 1), at(1, 0)];
  const shade = (value) =>
    (value < 0.5 ? ORANGE : BLUE).map((c) => 170 + Math.abs(2 * value - 1) * (c - 170));
  for (const [row, value] of values.entries()) {
    if (!isDrawn(scene, row)) continue;
    const colour = classes.length ? CLASS_COLOURS[value] : isCurve(scene) ? ORANGE : shade(value);
    const point = at(x.places[row], y.places[row]);
    mark(pen, point, classes.length ? value : 0, colour, row >= scene.training_rows);
  }
  if (isDrawn(scene, followed)) {
    Object.assign(pen, { strokeStyle: INK, lineWidth: 2 });
    pen.beginPath();
    const [across, down] = at(x.places[followed], y.places[followed]);
    pen.arc(across, down, 8, 0, 7);
    pen.stroke();
  }
  stroke(pen, [at(0, 0), at(0, 1), at(1, 1), at(1, 0), at(0, 0)], LINE, 1);
  const [{ isUpright }, room] = [margins(element, scene), (right - left) / x.ticks.length - 2];
  for (const [place, text] of isUpright ? [] : x.ticks)
    write(pen, text, at(place, 0)[0], bottom + 10, "center", room);
  for (const [place, text] of y.ticks)
    write(pen, text, left - 4, Math.max(at(0, place)[1], 6), "right", left - 18);
  write(pen, x.name, (left + right) / 2, height - 8, "center", right - left);
  pen.rotate(-Math.PI / 2);
  write(pen, y.name, -(top + bottom) / 2, 7, "center", bottom - top);
  for (const [place, text] of isUpright ? x.ticks : [])
    write(pen, text, -bottom - 4, at(place, 0)[0], "right", height - bottom - 18);
}

function legend(/** @type {Scene} */ scene) {
  const { x, y, values, classes, target } = scene;
  const keys = classes.map((name, n) => key(name, n, CLASS_COLOURS[n]));
  if (!classes.length && !isCurve(scene))
    keys.push(key("low", 0, ORANGE), key(`high ${target.name}`, 0, BLUE));
  const others = scene.columns.some((name) => name !== x.name && name !== y.name);
  const hidden = values.filter((_, row) => !isDrawn(scene, row)).length;
  const notes = [
    others && "The other columns are held at typical values, so points may lie off their colour.",
    hidden && `Rows not drawn, for a missing or rare value: ${count(hidden)}.`,
  ];
  const lines = notes.filter(Boolean).map((note) => html`<br />${note}`);
  keys.push(key("hollow: test row", 0, [86, 98, 112], true));
  return html`<p id="legend" class="hint">${keys}${lines}</p>`;
}

/** Classes differ in shape as well as colour. */
function mark(pen, point, number, colour, isHollow) {
  const [x, y] = point;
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

function key(words, number, colour, isHollow = false) {
  const paint = (element) => {
    const { pen } = begin(element, 14, 14);
    pen.scale(1.4, 1.4);
    mark(pen, [5, 5], number, colour, isHollow);
  };
  return html`<span>${canvas(paint)} ${words}</span>`;
}

/** The row whose point is nearest to a click. */
function rowAt(/** @type {Scene} */ scene, { target, offsetX, offsetY }) {
  const [{ x, y }, at] = [scene, placer(target, scene)];
  const distances = x.places.map((place, row) => {
    const [across, down] = at(place ?? Infinity, y.places[row] ?? Infinity);
    return Math.hypot(across - offsetX, down - offsetY);
  });
  const least = Math.min(...distances);
  return least < 30 ? distances.indexOf(least) : -1;
}
