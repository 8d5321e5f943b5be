// How each column of the table was read, with the controls that correct it.

import { checkbox, count, html, select, table, tableRow } from "./view.js";
import { setOptions, work } from "./work.js";

const KINDS = { categorical: "as a category", text: "as text" };

/** `asked` is the reading that `found` answers, which may be behind the controls. */
export function columnTable(/** @type {Described} */ found, /** @type {Reading} */ asked, target) {
  const rows = found.columns.map((column) => columnRow(column, asked, column.name === target));
  const titles = ["Column", "Kind", "Distribution", "Values", "Missing"];
  return html`<div id="columns" class="scroll">${table(titles, rows)}</div>`;
}

function columnRow(/** @type {Column} */ column, asked, isTarget) {
  const { name, kind, bars, summary, missing, left_out } = column;
  const isOn = (list, options = work.table?.options) => Boolean(options?.[list]?.includes(name));
  // Put the column on one of these lists of options, or on none.
  const put = (lists, chosen) => {
    const others = (list) => (work.table?.options[list] ?? []).filter((other) => other !== name);
    const changed = lists.map((list) => [
      list,
      [...others(list), ...(list === chosen ? [name] : [])],
    ]);
    setOptions(Object.fromEntries(changed));
  };
  const isUsedAnyway = isOn("drop", asked) || !(isOn("keep", asked) || left_out);
  const isUsed = isTarget || isOn("keep") || (isUsedAnyway && !isOn("drop"));
  const use = (wanted) =>
    put(["drop", "keep"], wanted ? !isOn("drop") && "keep" : !isOn("keep") && "drop");
  const given = Object.keys(KINDS).find((list) => isOn(list)) ?? null;
  const choices = [[null, given ? "work it out" : kind], ...Object.entries(KINDS)];
  const more = { "aria-label": `Kind of ${name}`, disabled: isTarget };
  const reason = isOn("drop", asked) ? "you unticked it" : left_out;
  const heights = bars.map(
    (rows) => html`<i style=${{ height: `${(100 * rows) / Math.max(...bars)}%` }} />`,
  );
  return tableRow(
    checkbox(name, isUsed, use, { disabled: isTarget }),
    [
      select(choices, given, (list) => put(Object.keys(KINDS), list), more),
      html`<div class="bars">${heights}</div>`,
      isTarget ? `Target: ${summary}` : left_out && !isUsed ? `Left out: ${reason}` : summary,
      missing ? count(missing) : "",
    ],
    { key: name, class: isTarget ? "target" : isUsed ? "" : "left-out" },
  );
}
