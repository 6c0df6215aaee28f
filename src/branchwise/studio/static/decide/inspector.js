// The form for the selected node: the branch that leads to it, its kind, and its own branches.

import { childOf, parentOf } from "../canvas.js";
import { button, byId, el, field, hint, keyed, sentence, table } from "../dom.js";
import { toast } from "../messages.js";
import { input, keyOf, showForm } from "./inputs.js";
import { edit, on, select, state } from "./state.js";

const box = byId("inspector");
let wantedFocus = null;

const at = (path, name) => ({ path, field: name });

function act(change, after) {
  edit(change, { then: (error) => (error ? toast({ error }) : after?.()) });
}

export function addBranch(path) {
  const number = path === state.selected && (state.form?.node?.branches.length ?? 0) + 1;
  act(at(path, "add"), () => (wantedFocus = number && at(childOf(path, number), "label")));
}

export function deleteBranch(path) {
  act(at(path, "delete"), () => path === state.selected && (state.selected = parentOf(path)));
}

export function focusInspector() {
  wantedFocus = state.selected ? at(state.selected, "label") : at("", "name");
}

function kinds(node, path) {
  const choice = (kind) => {
    const onclick = () => act({ ...at(path, "kind"), value: kind }, () => (wantedFocus = kind !== "end" && at(path, "name")));
    const properties = { onclick, disabled: !path && kind === "end", "aria-pressed": kind === node.kind, "data-key": kind };
    return el("button", properties, el(`i.glyph.is-${kind}`), sentence(kind));
  };
  return el("div.joined", { role: "group", "aria-label": "Kind of node" }, ["decision", "chance", "end"].map(choice));
}

function branchTable(node, path, amount) {
  const hasOdds = node.kind === "chance" && !node.odds.length;
  const row = (_, place) => {
    const below = childOf(path, place + 1);
    const cell = (name, words, more) => input(at(below, name), { "aria-label": `${words} of branch ${place + 1}`, ...more });
    const icon = (glyph, words, onclick) => el("button.icon", { onclick, title: words, "aria-label": `${words} ${place + 1}` }, glyph);
    return [
      cell("label", "Label", { readOnly: node.odds.length > 0 }),
      ...(hasOdds ? [cell("p", "Probability", { title: "Such as 0.3, 30%, 1/3, a variable, or rest" })] : []),
      cell("payoff", amount, { placeholder: "0" }),
      [icon("→", "Go to branch", () => select(below)), !node.odds.length && icon("×", "Delete branch", () => deleteBranch(below))],
    ];
  };
  return table("branches", ["Branch", ...(hasOdds ? ["Probability"] : []), amount, ""], node.branches.map(row));
}

function declaredOdds({ name, odds }) {
  const cell = ([keys]) => {
    const given = keys.slice(3, -1).join(", ");
    return field(keys.at(-1) + (given && ` | ${given}`), input({ keys }));
  };
  const about = "These odds hold wherever it appears, and Bayes' rule gives those in the tree. Its outcomes are named in the YAML.";
  return [el("h3", {}, `The event ${name}`), el("div.fields.is-small", {}, odds.map(cell)), hint(about)];
}

function build(node, path, amount) {
  const lead = path && [
    field("Branch", input(at(path, "label"), { readOnly: Boolean(node.event) })),
    node.takesP && field("Probability", input(at(path, "p"))),
    field(amount, input(at(path, "payoff"), { placeholder: "0" })),
  ];
  const actions = path && [button("← Back", () => select(parentOf(path)), "link"), button("Delete", () => deleteBranch(path), "link.is-bad")];
  return [
    el("div.spread", {}, el("h3", {}, path ? "The selected node" : "The first node"), el("div.row", {}, actions)),
    lead && el("div.lead-in", {}, lead),
    el("div.kind", {}, kinds(node, path), node.kind !== "end" && input(at(path, "name"), { "aria-label": "Name of the node" })),
    node.subtree && hint(`This is part of the subtree “${node.subtree}”, so a change applies wherever that is used.`),
    node.kind === "end" && hint("The path ends here. Make it a decision or a chance to go on."),
    node.branches.length > 0 && branchTable(node, path, amount),
    node.odds.length > 0 ? declaredOdds(node) : node.kind !== "end" && button("+ Add a branch", () => addBranch(path), "link"),
  ];
}

on("form", () => {
  const { form, selected: path, solved } = state;
  const node = solved?.drawing && form?.node;
  if (!node) {
    const why = !form ? "Correct the YAML, or undo, to go on editing here." : solved?.answer || solved?.picture ? form.whyNoNode : null;
    const words = why ?? "This kind of problem is edited in the YAML.";
    return showForm(box, words, () => el("p.empty", {}, words), []);
  }
  const amount = form.objective.toLowerCase().startsWith("min") ? "Cost" : "Payoff";
  const own = (branch, where) => ["label", "p", "payoff"].map((name) => [at(where, name), branch[name]]);
  const values = [
    ...own(node, path),
    [at(path, "name"), node.name],
    ...node.branches.flatMap((branch, place) => own(branch, childOf(path, place + 1))),
    ...node.odds.map(([keys, value]) => [{ keys }, value]),
  ];
  const layout = [path, amount, node.kind, node.takesP, node.event, node.subtree, node.branches.length, node.odds.map(([keys]) => keys)];
  showForm(box, layout, () => build(node, path, amount), values);
  const wanted = wantedFocus && keyed(box, keyOf(wantedFocus));
  wantedFocus = null;
  if (!wanted) return;
  wanted.focus();
  wanted.select();
});
