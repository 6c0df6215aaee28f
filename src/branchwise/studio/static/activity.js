// The progress of work that proves long, and the button that cancels it.

import { byId } from "./dom.js";

const SHOWN_AFTER = 400;
const EXCUSED_AFTER = 5000;

const box = byId("activity");
const [words, progress, excuse] = ["span", "progress", "small"].map((name) => box.querySelector(name));
const running = new Set();

function draw() {
  const long = [...running].findLast((job) => job.isLong);
  box.hidden = !long;
  document.body.toggleAttribute("data-busy", running.size > 0);
  if (!long) return;
  words.textContent = `${long.label}…`;
  excuse.hidden = !long.isStuck || long.share > 0;
  if (long.share) progress.value = long.share;
  else progress.removeAttribute("value");
}

export function track(label, controller) {
  const job = { label, controller };
  const note = (facts) => draw(Object.assign(job, facts));
  const timers = [setTimeout(note, SHOWN_AFTER, { isLong: true }), setTimeout(note, EXCUSED_AFTER, { isStuck: true })];
  running.add(job);
  draw();
  return {
    report: (label, share) => note({ label, share }),
    end() {
      timers.forEach(clearTimeout);
      running.delete(job);
      draw();
    },
  };
}

box.querySelector("button").onclick = () => running.forEach((job) => job.controller.abort());
