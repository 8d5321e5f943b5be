// A control for each setting of the commands, and findings with the buttons that set them.

import { button, capitalised, field, html, input, select } from "./view.js";

const ENCODINGS = `utf-8 utf-16 cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258
  cp874 cp437 cp850 cp866 koi8-r iso-8859-2 iso-8859-15 mac-roman shift_jis euc-jp euc-kr gb18030
  big5`.split(/\s+/);
const SHARE = { type: "number", min: 0, max: 0.99, step: "any" };

/**
 * A menu has `choices`, or lists the table's `columns`. Any other setting is typed in a `box`.
 * @type {Record<string, {title: string, choices?: any[], columns?: boolean, box?: object}>}
 */
const CONTROLS = {
  sheet: { title: "Sheet" },
  encoding: { title: "Encoding", choices: ENCODINGS },
  header: {
    title: "Header",
    choices: [
      [true, "The first row names the columns"],
      [false, "The first row is data"],
    ],
  },
  separator: {
    title: "Separator",
    choices: [[",", "Comma"], [";", "Semicolon"], ["tab", "Tab"], "|", ["space", "Space"]],
  },
  decimal: {
    title: "Decimal mark",
    choices: [
      [".", "Point, as in 1,234.5"],
      [",", "Comma, as in 1.234,5"],
    ],
  },
  date_order: {
    title: "Date order",
    choices: [
      ["dmy", "Day first"],
      ["mdy", "Month first"],
      ["ymd", "Year first"],
    ],
  },
  missing: { title: "Missing codes", box: { whenDone: true } },
  task: {
    title: "Task",
    choices: [
      ["classification", "Predict a class"],
      ["regression", "Predict an amount"],
    ],
  },
  loss: {
    title: "Loss",
    choices: [
      ["squared", "Aim at the mean"],
      ["absolute", "Aim at a typical value"],
      ["poisson", "Predict a count"],
    ],
  },
  recipe: { title: "Recipe", choices: ["tuned", "plain", "best"] },
  split: { title: "Split", choices: [["random", "Test on rows at random"]] },
  weight: { title: "Weight", columns: true },
  exposure: { title: "Exposure", columns: true },
  class_weight: { title: "Class weight", choices: [["balanced", "Weigh each class the same"]] },
  positive: { title: "Positive class" },
  min_recall: { title: "Min recall", box: SHARE },
  miss_cost: { title: "Miss cost", box: { type: "number", min: 0, step: "any" } },
  test_size: { title: "Test size", box: SHARE },
  metric: {
    title: "Metric",
    choices: ["accuracy", "balanced_accuracy", "roc_auc", "log_loss", "f1", "rmse", "mae"],
  },
  folds: { title: "Folds", box: { type: "number", min: 2 } },
  repeats: { title: "Repeats", box: { type: "number", min: 1 } },
};
export const OF_READING = ["encoding", "header", "separator", "decimal", "date_order", "missing"];
export const OF_LEARNING = Object.keys(CONTROLS).filter(
  (name) => name !== "sheet" && !OF_READING.includes(name),
);
// These have their controls among the table's.
const OTHERS = "target drop keep categorical text time group series horizon".split(" ");
const LISTS = ["drop", "keep", "categorical", "text", "missing", "series"];

/**
 * Whose settings a control or a button changes. `id` keeps the controls of two files apart.
 * @typedef {{id: string, options: () => Options, set: (changes: Options) => unknown}} Owner
 */

/** `names` are the table's columns, or for the sheet the workbook's sheets. */
export function control(/** @type {Owner} */ owner, name, /** @type {string[]} */ names = []) {
  const { title, choices, columns, box } = CONTROLS[name];
  const [value, id] = [owner.options()[name] ?? null, `${owner.id}-${name}`];
  const set = (own) => owner.set({ [name]: LISTS.includes(name) ? own && [own] : own });
  const menu = choices ?? ((columns || name === "sheet") && names);
  if (!menu)
    return field(
      title,
      input(value, (text) => set(text || null), { id, ...box }),
    );
  return field(
    title,
    select([[null, columns ? "None" : "Work it out"], ...menu], value, set, { id }),
  );
}

function remedyButton(/** @type {Owner} */ owner, /** @type {Remedy} */ remedy) {
  const { setting, purpose } = remedy;
  if (!(setting in CONTROLS || OTHERS.includes(setting))) return null;
  const value = setting === "header" && purpose ? true : remedy.value;
  const isApplied = [owner.options()[setting]].flat().map(String).includes(String(value));
  // With no purpose, a message only names the setting, perhaps as the one at fault.
  if (value === null || (isApplied && !purpose)) {
    const point = () => {
      const element = document.getElementById(`${owner.id}-${setting}`);
      element?.closest("details")?.setAttribute("open", "");
      element?.focus();
    };
    return button(`Choose the ${(CONTROLS[setting]?.title ?? setting).toLowerCase()}`, point);
  }
  const isList = LISTS.includes(setting);
  const apply = () => {
    const { [setting]: before, keep } = owner.options();
    const unkept = setting === "drop" && { keep: keep?.filter((name) => name !== value) };
    owner.set({ ...unkept, [setting]: isList ? [...new Set([...(before ?? []), value])] : value });
  };
  const choice = CONTROLS[setting]?.choices?.find((own) => own[0] === value)?.[1];
  const usual = { drop: `Leave out ${value}`, missing: `${value} means missing` }[setting];
  const words =
    usual ?? (capitalised(purpose) || choice || `Set ${setting.replace("_", " ")} to ${value}`);
  return button([isApplied && "✓ ", words], apply, { disabled: isApplied });
}

/**
 * Warnings in boxes, and then notes. `ownerOf` says whose setting a remedy changes, if anyone's.
 * @param {(Finding | null | undefined)[]} all
 * @param {(setting: string) => Owner | null | undefined | false} ownerOf
 */
export function findings(all, ownerOf = () => null, more = {}) {
  const shown = ({ level, message, remedies }) => {
    const buttons = remedies.map((remedy) => {
      const owner = ownerOf(remedy.setting);
      return owner && remedyButton(owner, remedy);
    });
    return html`<div key=${message} class="finding ${level}" ...${more}>
      <p>${message}</p>${buttons}
    </div>`;
  };
  return ["warning", "note"].flatMap((level) =>
    all.filter((own) => own?.level === level).map(/** @type {any} */ (shown)),
  );
}

export const failure = (error, ownerOf = (_) => /** @type {any} */ (null)) =>
  findings([error], ownerOf, { role: "alert" });
