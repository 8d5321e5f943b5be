// Start, watch and stop the long tasks. One that is running is taken up again after a reload.

import { $, button, el, hint, warnings } from "./dom.js";
import { call, complain } from "./server.js";
import { openModel, update, work } from "./work.js";

export const isRunning = (task) => Boolean(work.jobs[task]?.running);
const set = (task, job) => update({ jobs: { ...work.jobs, [task]: job } });

/** The last result stays until there is a new one. */
export async function begin(task, request) {
  complain(null);
  const { id } = await call("begin", { task, ...request });
  set(task, { ...work.jobs[task], ...request, id, running: true, error: null });
  await watch(task);
}

async function watch(task) {
  const { id, reading } = work.jobs[task];
  let status;
  do {
    await new Promise((resolve) => setTimeout(resolve, 200));
    status = await call("job", { key: id }).catch((error) => ({ error: error.message }));
    if (work.jobs[task]?.id !== id) return;
    if (status.done && $(`${task}-done`)) showProgress(task, status);
  } while (status.running);
  if (status.files?.model) await openModel(status.files.model, reading);
  const before = status.error && task === "train" ? work.jobs[task] : { id, reading };
  set(task, { ...before, ...status, running: false });
  $({ train: "report", compare: "comparison" }[task])?.scrollIntoView({ block: "nearest" });
}

function showProgress(task, { done, seconds_left: left }) {
  const time = left > 90 ? `${Math.round(left / 60)} min` : `${Math.ceil(left)} s`;
  const words = left === null ? "" : `, about ${time} left`;
  $(`${task}-done`).value = done;
  $(`${task}-left`).textContent = `${Math.floor(100 * done)}%${words}`;
}

export function progress(task, doing, stopping = "Stop") {
  const job = work.jobs[task];
  if (!job?.running) return job?.error && el("p.warning", { role: "alert" }, job.error);
  const stop = ({ target }) => {
    target.disabled = true;
    return call("job", { key: job.id, stop: true });
  };
  const bar = el("progress", { id: `${task}-done`, ariaLabel: doing });
  const left = el("span.hint", { id: `${task}-left` }, "starting");
  return el("div.row", {}, doing, bar, button(stopping, stop, { id: `stop ${task}` }), left);
}

export const remarks = (result) => [
  warnings(result.warnings),
  result.notes?.map((note) => hint(note)),
];

for (const task of Object.keys(work.jobs).filter(isRunning)) watch(task);
