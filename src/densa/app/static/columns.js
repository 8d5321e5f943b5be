// Open a table, show how it was read, and take corrections.

import {
  button,
  checkbox,
  details,
  el,
  field,
  hint,
  sameInCode,
  select,
  table,
  tableRow,
} from "./dom.js";
import { remarks } from "./jobs.js";
import { chooseFile, limits, samples } from "./server.js";
import { openFile, openUploaded, reread, update, work } from "./work.js";

const CHOICES = {
  header: ["First row", [true, "It names the columns"], [false, "It is data"]],
  separator: [
    "Separator",
    [",", "Comma"],
    [";", "Semicolon"],
    ["tab", "Tab"],
    "|",
    ["space", "Space"],
  ],
  decimal: ["Decimal mark", [".", "Point, as in 1,234.5"], [",", "Comma, as in 1.234,5"]],
  date_order: ["Dates", ["dmy", "Day first"], ["mdy", "Month first"]],
  encoding: ["Encoding", "utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "shift_jis", "gb18030"],
};
const KINDS = { categorical: "category", text: "text" };

export const setOptions = (given, from) =>
  reread(({ options }) => ({ options: { ...options, ...given } }), from);

/** A button for each answer to what the reader's messages ask. They ask by naming a flag. */
export function questions(messages, options, answer) {
  const text = messages.flat().join(" ");
  const asked = ["header", "decimal", "date_order"].filter((name) =>
    text.includes(`--${name.replace("_", "-")}`),
  );
  const buttons = asked.flatMap((name) =>
    CHOICES[name].slice(1).map(([value, words]) => button(words, () => answer({ [name]: value }))),
  );
  for (const code of new Set(
    Array.from(text.matchAll(/--missing (\S+?)\.(?: |$)/g), (found) => found[1]),
  )) {
    buttons.push(
      button(`${code} means missing`, () =>
        answer({ missing: [...(options.missing ?? []), code] }),
      ),
    );
  }
  return buttons.length > 0 && el("div.row", {}, buttons);
}

/** A button for each of these columns that a warning says to drop. */
export function leaveOut(messages, names, drop) {
  const text = messages.filter((message) => message.includes("--drop")).join(" ");
  const buttons = names
    .filter((name) => text.includes(`"${name}"`))
    .map((name) => button(`Leave out ${name}`, (event) => drop(name, event)));
  return buttons.length > 0 && el("div.row", {}, buttons);
}

export function drawTable() {
  const openers = el(
    "div.row",
    {},
    button("Open a table or model…", () => chooseFile(openFile), {
      className: work.table ? "" : "primary",
    }),
    samples.map((file) =>
      button(file.name.replace(":", ": "), () => openUploaded(file), { className: "quiet" }),
    ),
  );
  if (!work.table) {
    const formats = `CSV, Excel, Parquet and more, up to ${limits.upload / 1e6} MB. It stays on this computer.`;
    return [
      refusal(),
      el(
        "div.drop",
        {},
        el("h2", {}, "Drop a table here, or a saved model"),
        hint(formats),
        openers,
      ),
    ];
  }
  const { file, reading, found } = work.table;
  const size = `${found.rows.toLocaleString("en")} rows, ${found.columns.length} columns`;
  const titles = [
    "Column",
    ...["Kind", "Distribution", "Values"].map((t) => el("th.words", {}, t)),
    "Missing",
  ];
  return [
    el("div.heading", {}, el("h2", {}, `${file.name}: ${size}`), openers),
    refusal(),
    remarks(found),
    !work.refused && questions([found.warnings, found.notes], reading.options, setOptions),
    !work.refused && readingMenus(work.table),
    el("div.scroll.columns", { id: "columns" }, table(titles, found.columns.map(columnRow))),
    sameInCode("table", found),
  ];
}

function refusal() {
  const { refused } = work;
  return (
    refused && [
      el("p.warning", { role: "alert" }, refused.message),
      questions([refused.message], refused.reading.options, (given) => setOptions(given, refused)),
      readingMenus(refused),
      el(
        "p",
        {},
        button("Dismiss", () => update({ refused: null }), { className: "quiet" }),
      ),
    ]
  );
}

function readingMenus(from) {
  const { file, reading } = from;
  const menus = Object.entries(CHOICES).map(([name, [words, ...choices]]) => {
    const choose = (value) => setOptions({ [name]: value }, from);
    return field(
      words,
      select(name, [[null, "Work it out"], ...choices], reading.options[name] ?? null, choose),
    );
  });
  const onchange = ({ target }) =>
    setOptions({ missing: target.value ? [target.value] : [] }, from);
  const missing = el("input", {
    id: "missing",
    value: reading.options.missing?.join(",") ?? "",
    onchange,
  });
  const turnTo = (sheet) => reread(() => ({ options: { sheet }, target: null, task: null }), from);
  const sheets = [[null, "The first with a table"], ...(file.sheets ?? [])];
  return [
    sheets.length > 2 &&
      el(
        "div.fields",
        {},
        field("Sheet", select("sheet", sheets, reading.options.sheet ?? null, turnTo)),
      ),
    details(
      "reading",
      "How the file is read",
      el("div.fields", {}, menus, field("Codes for missing", missing)),
    ),
  ];
}

function columnRow({ name, kind, bars, summary, missing, left_out }) {
  const { reading, found } = work.table;
  const isTarget = name === found.target;
  // Put the column on one of these lists of options, or on none.
  const list = (lists, chosen) =>
    reread(({ options }) => {
      const others = (own) => (options[own] ?? []).filter((other) => other !== name);
      const changed = lists.map((own) => [
        own,
        own === chosen ? [...others(own), name] : others(own),
      ]);
      return { options: { ...options, ...Object.fromEntries(changed) } };
    });
  const isOn = (own) => reading.options[own]?.includes(name);
  const use = (isUsed) =>
    list(["drop", "keep"], isUsed ? !isOn("drop") && "keep" : !isOn("keep") && "drop");
  const given = Object.keys(KINDS).find(isOn) ?? null;
  const others = Object.entries(KINDS).filter(([, words]) => given || words !== kind);
  const choices = [[null, given ? "work it out" : kind], ...others];
  const more = { ariaLabel: `Kind of ${name}`, disabled: isTarget || choices.length < 2 };
  const heights = bars.map((count) =>
    el("i", { style: { height: `${(100 * count) / Math.max(...bars)}%` } }),
  );
  const row = tableRow(
    checkbox(`column ${name}`, name, isTarget || !left_out, use, { disabled: isTarget }),
    [
      el(
        "td.words",
        {},
        select(`kind ${name}`, choices, given, (own) => list(Object.keys(KINDS), own), more),
      ),
      el("div.bars", {}, heights),
      el(
        "td.words.hint",
        {},
        isTarget ? `Target: ${summary}` : left_out ? `Left out: ${left_out}` : summary,
      ),
      missing ? missing.toLocaleString("en") : "",
    ],
  );
  return Object.assign(row, { className: isTarget ? "target" : left_out ? "left-out" : "" });
}
