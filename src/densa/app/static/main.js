// Show the room that the address names, and take files that are dropped on the page.

import { $ } from "./dom.js";
import * as playground from "./playground.js";
import * as predict from "./predict.js";
import { complain, namedFile, Refusal } from "./server.js";
import { openFile, openUploaded, work } from "./work.js";

function route() {
  const [name, query] = location.hash.slice(1).split("?");
  const isPredict = name === "predict" || (!name && namedFile);
  const room = isPredict ? "predict" : "playground";
  if (isPredict) history.replaceState(null, "", "#predict");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${room}` ? "page" : "false";
    $(link.hash.slice(1)).hidden = link.hash !== `#${room}`;
  }
  complain(null);
  playground.pause();
  if (isPredict) predict.enter();
  else playground.enter(query);
}

addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => {
  complain(event.reason);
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
  const [file] = event.dataTransfer.files;
  if (file) ($("predict").hidden ? playground.useFile : openFile)(file);
});

route();
if (namedFile && !work.table && !work.model) openUploaded(namedFile);
