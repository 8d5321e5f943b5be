// Start, watch and stop the long tasks. One that is running is taken up again after a reload.

import { call, Refusal, remembered, sleep } from "./server.js";
import { button, html, redraw } from "./view.js";
import { openModel } from "./work.js";

/** @type {Partial<Record<Task, Job>>} */
export const jobs = remembered("jobs", {});

export const isSame = (first, second) => JSON.stringify(first) === JSON.stringify(second);

export function isRunning(/** @type {Order} */ order) {
  const job = jobs[order.task];
  return job?.state === "running" && isSame(job.order, order);
}

/** The task's last result stays until there is a new one. `name` is that of the table. */
export function begin(/** @type {Order} */ order, name) {
  if (isRunning(order)) return;
  const { task } = order;
  jobs[task] = {
    key: crypto.randomUUID(),
    order,
    name,
    state: "running",
    result: jobs[task]?.result,
  };
  watch(jobs[task]);
  redraw();
}

/** Forget these tasks, with their results. */
export function cancel(/** @type {Task[]} */ ...tasks) {
  for (const task of tasks) delete jobs[task];
  redraw();
}

async function watch(/** @type {Job} */ job) {
  const { key, order, name } = job;
  const scrolled = scrollY;
  const isWanted = () => jobs[order.task] === job;
  /** @type {any} */
  let status = { running: true };
  try {
    await call("begin", { key, ...order }); // The server begins a key only once.
    while (status.running) {
      const stop = job.state === "stopping" || !isWanted();
      status = await call("job", { key, stop }).catch((error) => {
        if (error.status < 500) throw error;
        return sleep(500).then(() => status);
      });
      Object.assign(job, { done: status.done, secondsLeft: status.seconds_left });
      redraw();
    }
    job.error = status.error;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    job.error = error.finding;
  }
  job.state = "ended";
  if (!job.error) job.result = { ...status, order, name };
  if (!job.error && job.result?.files.model && isWanted())
    openModel(job.result.files.model, job.result);
  redraw();
  const isBusy = scrollY !== scrolled || document.activeElement?.matches("input, select");
  const isMain = order.task !== "train" || !jobs.fill;
  if (isWanted() && isMain && !isBusy) queueMicrotask(() => reveal(order.task));
}

/** Scroll to a result whose first lines are out of sight. */
function reveal(task) {
  const card = document.getElementById(`${task}-result`);
  if (card && card.getBoundingClientRect().top > innerHeight - 160) card.scrollIntoView();
}

export function progress(/** @type {Job} */ job, doing) {
  const { done, secondsLeft: left, order } = job;
  const time = left && (left > 90 ? `${Math.round(left / 60)} min` : `${Math.ceil(left)} s`);
  const share = done
    ? `${Math.floor(100 * done)}%${time ? `, about ${time} left` : ""}`
    : "starting";
  const stop = () => {
    if (job.state === "running") job.state = "stopping";
    redraw();
  };
  const isStopping = job.state === "stopping";
  const words = order.task === "train" ? "Stop, and keep the best so far" : "Stop";
  return html`<div class="row">
    ${doing}
    <progress key=${Boolean(done)} aria-label=${doing} ...${done ? { value: done } : {}} />
    ${button(isStopping ? "Stopping…" : words, stop, { disabled: isStopping })}
    <span id="${order.task}-left" class="hint">${share}</span>
  </div>`;
}

for (const job of Object.values(jobs)) if (job.state !== "ended") watch(job);
