// The table and the model that this tab has open. Both rooms use them.

import { call, complain, remembered, upload } from "./server.js";

// `table` has been read. `refused` is a later reading that failed, which an answer may yet mend.
export const [work, keep] = remembered("work", {
  table: null,
  refused: null,
  model: null,
  jobs: {},
});
export const changes = new EventTarget();
let latest = null;

export function update(values) {
  Object.assign(work, values);
  keep();
  changes.dispatchEvent(new Event("change"));
}

export async function read(file, reading) {
  const asked = { file, reading };
  latest = asked;
  complain(null);
  document.body.ariaBusy = "true";
  const result = await call("read", { reading }).then(
    (found) => ({ table: { ...asked, found }, refused: null }),
    (error) => ({ refused: { ...asked, message: error.message } }),
  );
  if (latest !== asked) return;
  latest = null;
  document.body.ariaBusy = "false";
  update(result);
}

/** `change` gives the new parts of a reading. Quick changes build on each other. */
export function reread(change, from = latest ?? work.table) {
  return read(from.file, { ...from.reading, ...change(from.reading) });
}

export async function openUploaded(file) {
  if (!file.is_model) return read(file, { file: file.id, options: {} });
  complain(null);
  await openModel(file);
  update({ jobs: { ...work.jobs, train: work.jobs.train?.running ? work.jobs.train : null } });
}

/** `reading` is that of the table it learned from, if this tab trained it. */
export async function openModel(file, reading = null) {
  const { target, fields } = await call("model", { model: file.id });
  const values = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
  const row = reading ? await call("row", { model: file.id, reading, number: 0 }) : { values };
  const model = { file, reading, target, fields, values: row.values, number: row.number };
  update({ model, jobs: { ...work.jobs, predict: null } });
}

export const openFile = async (file) => openUploaded(await upload(file));
