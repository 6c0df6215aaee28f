// What holds for the whole problem: its title, its objective and the attitude to risk.

import { byId, el, field, hint } from "../dom.js";
import { bind, follow, input, showForm } from "./inputs.js";
import { on, state } from "./state.js";

const at = (key) => ({ keys: [key] });
const title = bind(byId("title"), at("title"));
const objective = bind(byId("objective"), at("objective"));
const box = byId("attitude");

function attitude() {
  const suggestions = el("datalist", { id: "utilities" }, ["exponential(500)", "logarithmic", "power(0.5)"].map((text) => new Option(text)));
  const fields = [field("Utility", input(at("utility"), { placeholder: "linear", list: "utilities" })), field("Wealth", input(at("wealth"), { placeholder: "0" }))];
  const about = "To weigh risk, type exponential(R). You would just take even odds of gaining R or losing half of it.";
  return [el("h3", {}, "Attitude to risk"), el("div.fields", {}, fields), hint(about), suggestions];
}

on("form", () => {
  const { form, solved } = state;
  const hasNothingToSolve = Boolean(solved?.picture && !solved.answer);
  title.disabled = !form;
  objective.disabled = !form;
  objective.parentElement.hidden = hasNothingToSolve || form?.criteria.length > 0;
  box.inert = !form;
  box.hidden = hasNothingToSolve || Boolean(form?.hasUtilityTable);
  if (!form) return;
  follow(title, form.title);
  follow(objective, /^min/i.test(form.objective) ? "minimize" : "maximize");
  showForm(box, "", attitude, ["utility", "wealth"].map((key) => [at(key), form[key]]));
});
