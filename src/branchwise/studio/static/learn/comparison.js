// The Compare tab: the methods on the same folds, each as it finishes.

import { Channel } from "../api.js";
import { bar, byId, el, fill, sentence, table } from "../dom.js";
import { tabs } from "./stage.js";
import { change, methodsFor, on, recipe, state, subject } from "./state.js";

const channel = new Channel();
const unticked = new Map();
let results = new Map();
let baselines = [];
let comparedKey = null;
let running = null;

const isTicked = ({ name, isSlow }) => !(unticked.get(name) ?? isSlow);

function figures(row, best) {
  if (!row?.text) return [el("td.hint", { colSpan: 4 }, row?.why ?? "")];
  const share = row.metric === "accuracy" ? row.score : row.score / best.worst || 0;
  const cells = [
    bar(share, row.method in best.baselines ? "var(--faint)" : ""),
    [el("b", {}, row.text), row.spread && el("span.hint", {}, ` ± ${row.spread}`)],
    row.n_leaves && Math.round(row.n_leaves).toLocaleString("en"),
    row.seconds && (row.seconds < 1 ? `${Math.ceil(1000 * row.seconds)} ms` : `${row.seconds.toFixed(1)} s`),
  ];
  return cells.map((cell) => el("td", {}, cell));
}

function show() {
  const scored = [...results.values(), ...baselines].filter((row) => row.text);
  const sign = state.task === "classification" ? -1 : 1;
  const rank = (row) => (row?.text ? sign * row.score : Number.MAX_VALUE);
  const scale = { worst: Math.max(...scored.map(({ score }) => score)), baselines: Object.fromEntries(baselines.map((row) => [row.method, true])) };
  const methodRow = (method) => {
    const { name, title, about } = method;
    const tick = el("input", { type: "checkbox", checked: isTicked(method), "data-key": name, onchange: () => unticked.set(name, !tick.checked) });
    const use = () => {
      change({ method: name, settings: {} });
      tabs.show("tree-tab");
    };
    const isInUse = name === recipe().method && !Object.keys(recipe().settings).length;
    const action = isInUse ? el("span.chip.is-strong", {}, "in use") : el("button", { onclick: use, "aria-label": `Use ${title}` }, "Use");
    const words = el("label", {}, tick, el("span", {}, el("b", {}, title), el("small", {}, about)));
    return el("tr", {}, el("td", {}, words), figures(results.get(name) ?? (running === name && { why: "Scoring…" }), scale), el("td", {}, action));
  };
  const baselineRow = (row) => {
    const about = row.method === "table lookup" ? "Baseline: answer as identical rows did." : "Baseline: ignore every column.";
    const words = el("span.baseline", {}, el("b", {}, sentence(row.method)), el("small", {}, about));
    return el("tr", {}, el("td", {}, words), figures(row, scale), el("td"));
  };
  const methods = methodsFor(state.task);
  if (!running) methods.sort((a, b) => rank(results.get(a.name)) - rank(results.get(b.name)));
  const metric = state.task === "classification" ? "Accuracy: higher is better" : "RMSE: lower is better";
  fill(byId("comparison"), table("comparison", ["Method", metric, "", "Leaves", "One fit", ""], [...methods.map(methodRow), ...baselines.map(baselineRow)]));
  byId("compare-about").textContent = `Each with its default settings, on the same rows${scored.length ? `, by ${scored[0].folds}` : ""}.`;
  byId("comparison").dataset.state = running ? "working" : "ready";
}

async function run() {
  for (const { name } of methodsFor(state.task).filter(isTicked)) {
    if (results.get(name)?.text) continue;
    running = name;
    show();
    const { result, error, isCancelled } = await channel.call("learn/rival", { ...subject(), method: name });
    if (isCancelled) break;
    results.set(name, result?.find(({ method }) => method === name) ?? { why: error.text });
    baselines = result?.filter(({ method }) => method !== name) ?? baselines;
  }
  running = null;
  show();
}

byId("compare-run").onclick = () => state.task && run();
on("stale", () => {
  const key = JSON.stringify(subject());
  if (key === comparedKey) return;
  channel.drop();
  [results, baselines, comparedKey, running] = [new Map(), [], key, null];
  fill(byId("comparison"));
});
on("task", show);
