// Build elements. A string becomes a text node, so nothing of the user's is ever read as markup.

export const $ = (id) => document.getElementById(id);

const shown = (children) => children.flat(9).filter((child) => child || child === 0);

/** `kind` is a tag with any classes, such as "p.hint". */
export function el(kind, properties = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...shown(children));
  const { style, ...others } = properties;
  Object.assign(element.style, style);
  return Object.assign(element, others);
}

/** Replace the children. Focus, scrolling and open details stay with elements of the same id. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  const before = [...parent.querySelectorAll("details[id], .scroll[id]")];
  const states = before.map(({ id, open, scrollTop }) => [id, { open, scrollTop }]);
  parent.replaceChildren(...shown(children));
  for (const [id, state] of states) Object.assign($(id) ?? {}, state);
  if (focused) $(focused)?.focus({ preventScroll: true });
}

export const hint = (...words) => el("p.hint", {}, words);
export const warnings = (texts) => texts.map((text) => el("p.warning", {}, text));
export const field = (name, control, kind = "label") => el(kind, {}, el("span", {}, name), control);
export const details = (id, summary, ...children) =>
  el("details", { id }, el("summary", {}, summary), children);
export const button = (words, onclick, more = {}) =>
  el("button", { type: "button", id: `button ${words}`, onclick, ...more }, words);

/** Each choice is a value, or [value, words]. A value that is not among them is added. */
export function select(id, choices, value, choose, more = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  if (!pairs.some(([own]) => own === value)) pairs.push([value, value]);
  const options = pairs.map(([own, words]) => new Option(words, own, false, own === value));
  const onchange = (event) => choose(pairs[event.target.selectedIndex][0]);
  return el("select", { id, onchange, ...more }, options);
}

export function checkbox(id, words, checked, choose, more = {}) {
  const onchange = (event) => choose(event.target.checked);
  const box = el("input", { id, type: "checkbox", checked, onchange, ...more });
  return el("label.inline", {}, box, words);
}

export function table(titles, rows) {
  const cells = titles.map((title) => (title.tagName ? title : el("th", {}, title)));
  return el("table", {}, el("thead", {}, el("tr", {}, cells)), el("tbody", {}, rows));
}

export function tableRow(title, cells) {
  const others = cells.map((cell) => (cell?.tagName === "TD" ? cell : el("td", {}, cell)));
  return el("tr", {}, el("th", { scope: "row" }, title), others);
}

/** The command and the Python that give the same as a result. */
export const sameInCode = (id, { command, python }) =>
  details(
    `${id}-code`,
    "The same as a command, and in Python",
    [command, python].map((text) => el("pre", {}, text)),
  );

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** Four significant digits, or every whole one. */
export function amount(value) {
  if (value === null) return "overflow";
  const digits = Math.abs(value) < 1000 ? "maximumSignificantDigits" : "maximumFractionDigits";
  const notation =
    value && Math.abs(Math.log10(Math.abs(value)) - 3) > 9 ? "scientific" : "standard";
  return value.toLocaleString("en", { [digits]: Math.abs(value) < 1000 ? 4 : 0, notation });
}
