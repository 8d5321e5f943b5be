// The frame of the page: the room that the address names, and files that are dropped on it.

import * as playground from "./playground.js";
import { predictRoom, tableDrop } from "./predict.js";
import { namedFile, Refusal, remember } from "./server.js";
import { STORIES } from "./settings.js";
import { complain, html, page, redraw } from "./view.js";
import { chooser, open, openFile, opening, work } from "./work.js";

const ROOMS = { predict: "Predict", playground: "Playground" };
const named = () => location.hash.slice(1).split("?");

const firstScreen = () => html`<main id="start">
  <section class="card">${tableDrop()}</section>
  <section class="card invitation">
    <h2>Learn how a network works</h2>
    <p>Watch one learn, change it while it runs, and follow a row through every weight.</p>
    <a class="button primary" href="#playground">Open the playground</a>
    <p class="hint">Or start with a lesson</p>
    <div class="row">
      ${["hand", "perceptron", "many"].map(
        (story) =>
          html`<a class="button quiet" href="#playground?story=${story}">${STORIES[story].title}</a>`,
      )}
    </div>
  </section>
</main>`;

page.draw = () => {
  const [room] = named();
  const links = Object.entries(ROOMS).map(
    ([name, words]) =>
      html`<a href="#${name}" aria-current=${name === room && "page"}>${words}</a>`,
  );
  const drawRoom = { predict: predictRoom, playground: playground.room }[room] ?? firstScreen;
  remember();
  return html`
    <header><h1><a href="#">densa</a></h1><nav aria-label="Rooms">${links}</nav></header>
    <div key=${room}>${drawRoom()}</div>
    ${
      page.problem &&
      html`<div id="problem" class="warning">
        <p role="alert">${page.problem}</p>
        <button type="button" class="quiet" onClick=${() => complain("")}>Close</button>
      </div>`
    }
    ${opening.length > 0 && html`<p id="opening" role="status">Opening ${opening[0]}…</p>`}
    ${chooser}`;
};

function route() {
  const [room, query] = named();
  if (document.activeElement instanceof HTMLInputElement) document.activeElement.blur();
  complain("");
  playground.pause();
  if (room === "playground") playground.enter(query);
}

addEventListener("hashchange", route);
addEventListener("resize", redraw);
addEventListener("unhandledrejection", (event) => {
  complain(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault();
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const use = named()[0] === "playground" ? playground.useFile : openFile;
  for (const file of event.dataTransfer?.files ?? []) use(file);
});

if (namedFile && !location.hash) history.replaceState(null, "", "#predict");
if (namedFile && !work.table && !work.model) open(namedFile);
route();
