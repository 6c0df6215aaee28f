// The answer, or the faults that stand in its way.

import { byId, counted, el, fill, hint, sentence, table } from "../dom.js";
import { on, select, state } from "./state.js";
import { goToLine } from "./yaml.js";

const box = byId("answer");

function fault({ text, line, paths }) {
  const onclick = () => (paths.length ? select(paths[0]) : line && goToLine(line));
  return el("li", {}, el("button", { onclick }, line && el("b", {}, `Line ${line}`), sentence(text)));
}

function leagueTable([[, cost, effect], ...entries]) {
  const row = ([option, ownCost, ownEffect, , , icer, verdict]) => [[option, el("small", {}, verdict)], ownCost, ownEffect, icer];
  return [el("h3", {}, "By cost and effect"), el("div.scroller", {}, table("figures.league", ["", cost, effect, "ICER"], entries.map(row)))];
}

function answer({ choice, isTie, measure, value, options, policy, isPolicyWhole, league }) {
  const figure = el("div", {}, el("span", {}, sentence(measure)), el("strong", {}, value));
  const best = choice && el("div", {}, el("span", {}, isTie ? "A tie" : "Best choice"), el("strong.is-words", {}, choice));
  const rows = options.map(([label, worth, isBest]) => el(`tr.${isBest ? "is-best" : ""}`, {}, el("td", {}, label), el("td", {}, worth)));
  const rules = policy.map(([depth, words]) => el("p", { style: { marginLeft: `${Math.min(depth, 6)}em` } }, words));
  const open = Boolean(box.querySelector("details[open]"));
  return [
    el("div.headline.is-pair", {}, best, figure),
    rows.length > 0 && table("figures", null, rows),
    rules.length > 1 && el("details.policy", { open }, el("summary", {}, "The best policy"), rules, !isPolicyWhole && hint("And so on.")),
    league && leagueTable(league),
  ];
}

on("solved", () => {
  const { faults = [], answer: solved, picture } = state.solved ?? {};
  if (faults.length) {
    fill(box, el("div.headline.is-error", {}, el("b", {}, `${counted(faults.length, "fault")} to correct`), el("ul.faults", {}, faults.map(fault))));
  } else fill(box, solved ? answer(solved) : picture && el("p.empty", {}, "A problem tree sets out causes and effects, so there is nothing to solve."));
});
