// The page is a function of its state: change the state, call `redraw`, and Preact alters only
// what differs. A string becomes a text node, so nothing of the user's is ever read as markup.

import htm from "./vendor/htm.js";
import { Component, h, render } from "./vendor/preact.js";

export const html = htm.bind(h);

/** `problem` is shown above either room. */
export const page = { draw: () => /** @type {unknown} */ (null), problem: "" };
let isDue = false;

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    render(page.draw(), document.body);
  });
}

export function complain(problem) {
  page.problem = problem;
  redraw();
}

class Memo extends Component {
  shouldComponentUpdate({ shows }) {
    return shows.some((value, n) => value !== this.props.shows[n]);
  }
  render() {
    return this.props.draw();
  }
}

/** Drawn again only when something that it `shows` is another object. */
export const memo = (shows, draw) => h(Memo, { shows, draw });

/** @param {(canvas: HTMLCanvasElement) => void} paint */
export const canvas = (paint, more = {}) =>
  h("canvas", { ...more, ref: (element) => void (element && paint(element)) });

export const hint = (...words) => html`<p class="hint">${words}</p>`;
export const field = (name, control, more = {}) =>
  html`<label ...${more}><span>${name}</span>${control}</label>`;
export const details = (id, summary, ...children) =>
  html`<details id=${id}><summary>${summary}</summary>${children}</details>`;
export const button = (words, act, more = {}) =>
  html`<button type="button" onClick=${() => act()} ...${more}>${words}</button>`;

/** Each choice is a value, or [value, words]. A value that is not among them is added. */
export function select(choices, value, choose, more = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  if (!pairs.some(([own]) => own === value)) pairs.push([value, value]);
  // Not the menu's `value`, which each redraw would set, also while the menu is open.
  const options = pairs.map(
    ([own, words]) =>
      html`<option key=${String(own)} value=${own ?? ""} selected=${own === value}>${words}</option>`,
  );
  const onChange = (event) => choose(pairs[event.target.selectedIndex][0]);
  return html`<select onChange=${onChange} ...${more}>${options}</select>`;
}

export function checkbox(words, checked, choose, more = {}) {
  const onChange = (event) => choose(event.target.checked);
  return html`<label class="inline">
    <input type="checkbox" checked=${checked} onChange=${onChange} ...${more} /><bdi>${words}</bdi>
  </label>`;
}

/**
 * A box that shows `value`, except while it has the focus: its text and selection are then the
 * user's. `use` gets each valid text as it is typed, or if `whenDone`, on Enter or leaving.
 */
export function input(value, use, { whenDone = false, ...more } = /** @type {any} */ ({})) {
  const ref = (box) => {
    if (box && box !== document.activeElement) box.value = value ?? "";
  };
  const take = ({ target }) => target.validity.valid && use(target.value);
  const onChange = (event) => {
    const { validationMessage, value: text, ariaLabel, labels } = event.target;
    const name = ariaLabel ?? labels[0].textContent;
    if (validationMessage) complain(`${name} cannot be “${text}”. ${validationMessage}`);
    else if (text !== String(value ?? "")) use(text);
  };
  const onBlur = ({ target }) => ref(target);
  return h("input", { ...more, ref, onInput: whenDone ? null : take, onChange, onBlur });
}

/** `use` gets a number. */
export const numberInput = (value, use, more) =>
  input(value, (text) => use(Number(text)), { type: "number", required: true, ...more });

export const table = (titles, rows, more = {}) => html`<table ...${more}>
  <thead><tr>${titles.map((title) => html`<th>${title}</th>`)}</tr></thead>
  <tbody>${rows}</tbody>
</table>`;

export const tableRow = (title, cells, more = {}) =>
  html`<tr ...${more}><th scope="row">${title}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`;

export const sameInCode = (id, /** @type {Code} */ { command, python }, ...more) =>
  details(
    `${id}-code`,
    "The same as a command, and in Python",
    more,
    [command, python].map((text) => html`<pre>${text}</pre>`),
  );

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Four significant digits, or every whole one. */
export function amount(value) {
  if (value === null) return "overflow";
  const digits = Math.abs(value) < 1000 ? "maximumSignificantDigits" : "maximumFractionDigits";
  const notation =
    value && Math.abs(Math.log10(Math.abs(value)) - 3) > 9 ? "scientific" : "standard";
  return value.toLocaleString("en", { [digits]: Math.abs(value) < 1000 ? 4 : 0, notation });
}
