"""What a policy is worth, on rows that had no part in making it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.schema import Column, Label, Schema
from branchwise.errors import counted
from branchwise.model.model import Model
from branchwise.model.routing import Router
from branchwise.model.tree import AS_MISSING, SHARED, totals_from_root
from branchwise.policies.choosing import Choice, best_actions, fees, probabilities
from branchwise.policies.estimates import Estimate, Sample
from branchwise.runtime.arrays import Floats, Ints
from branchwise.runtime.threads import Team
from branchwise.runtime.wording import amount, columns_text, label_text, percent, quoted

_MOST_QUESTIONS_PRINTED, _FEWEST_ROWS_TO_TRUST = 20, 50


class Trial(NamedTuple):
    """A model, its policy, and rows that neither has seen."""

    model: Model
    choice: Choice
    rows: Dataset
    groups: Ints | None  # Of the rows' members.


class Question(NamedTuple):
    """A column that the policy asks about. Its amounts are averaged over all rows."""

    column: str
    share_asked: float
    cost: float
    worth: Estimate  # What would be lost if it could not be asked, its cost aside.


@dataclass(frozen=True, repr=False)
class Valuation:
    """Amounts for each row: payoffs, or costs if those are minimised. Print it for a summary."""

    method: str
    n_rows: int
    objective: str
    policy: Estimate  # After paying for the columns that it asks about.
    single_action: Label  # The best on the held-out rows themselves, which favours it.
    single: Estimate
    gain: Estimate  # How much better the policy is than that. More is always better.
    whole_model: Estimate  # Of acting on the model's probabilities, and paying for all it asks.
    foresight: Estimate  # Of knowing each row's class for nothing.
    questions: tuple[Question, ...]  # The most valuable first.
    counts: dict[Label, dict[Label, float]]  # By action and true class.

    def as_dict(self) -> dict[str, Any]:
        fields = {k: v._asdict() if isinstance(v, Estimate) else v for k, v in vars(self).items()}
        fields["questions"] = [q._asdict() | {"worth": q.worth._asdict()} for q in self.questions]
        fields["counts"] = {
            label_text(action): {label_text(true): n for true, n in row.items()}
            for action, row in self.counts.items()
        }
        return fields

    def __repr__(self) -> str:
        noun = "Payoff" if self.objective == "maximize" else "Cost"
        lines = {
            "this policy": self.policy,
            f"always {quoted(self.single_action)}": self.single,
            "the whole model": self.whole_model,
            "perfect foresight": self.foresight,
        }
        show = _figures([*lines.values()])
        rows = [[name, *show(estimate)] for name, estimate in lines.items()]
        parts = [
            f"{noun} per row, by {self.method}, on {counted(self.n_rows, 'row')}\n"
            + columns_text([["", noun.lower(), "95% interval"], *rows]),
            self._verdict(*show(self.gain)),
            self._questions_text(show),
        ]
        return "\n\n".join(filter(None, parts))

    def _verdict(self, gain: str, interval: str) -> str:
        single = f"always choosing {quoted(self.single_action)}"
        possible = abs(self.foresight.value - self.single.value)
        if self.gain.value > 0:
            verdict = (
                f"The policy beats {single} by {gain} a row ({interval}),\n"
                f"which is {percent(min(self.gain.value / possible, 1))} of what foresight would."
            )
            verdict += " That may be chance." * (self.gain.low <= 0)
        else:
            verdict = f"The policy does no better than {single}: it gains {gain} ({interval})."
        return verdict + "\nWith so few rows, this is a rough guide at best." * (
            self.n_rows < _FEWEST_ROWS_TO_TRUST
        )

    def _questions_text(self, show: Callable[[Estimate], tuple[str, str]]) -> str:
        if not self.questions:
            return ""
        rows = [["question", "asked of", "worth", "95% interval", "cost"]]
        for column, share, cost, worth in self.questions[:_MOST_QUESTIONS_PRINTED]:
            price = show(Estimate(cost, cost, cost))[0]
            rows.append([quoted(column), percent(share), *show(worth), price])
        if (n_more := len(self.questions) - _MOST_QUESTIONS_PRINTED) > 0:
            rows.append([f"… {n_more:,} more", "", "", "", ""])
        width = 4 + any(question.cost for question in self.questions)
        lines = [
            "What each question is worth per row: the loss if it could not be asked",
            columns_text([row[:width] for row in rows]),
        ]
        if any(question.worth.high < 0 for question in self.questions):
            lines.append("A worth below 0 means that the tree fits noise. Prune it further.")
        return "\n".join(lines)


def _figures(estimates: Sequence[Estimate]) -> Callable[[Estimate], tuple[str, str]]:
    """Return what words an estimate, to the decimals that the widest of these intervals merits."""
    widest = max(estimate.high - estimate.low for estimate in estimates)
    decimals = 2 - int(np.floor(np.log10(widest))) if widest else 99

    def figure(value: float) -> str:
        if not -12 < decimals <= 8:
            return amount(value)
        return f"{round(value, max(decimals, 0)) + 0.0:,.{max(decimals, 0)}f}"

    return lambda each: (figure(each.value), f"{figure(each.low)} to {figure(each.high)}")


def valuation(trials: Sequence[Trial], method: str, schema: Schema, final: Choice) -> Valuation:
    """Value the trials together. The questions are the final policy's, and any paid for."""
    actions, stakes = schema.target, final.stakes
    gains, costs = stakes.sign * stakes.payoffs, stakes.column_costs
    truths = np.concatenate([trial.rows.target[trial.rows.members] for trial in trials])
    weights = np.concatenate([trial.rows.weights_of(trial.rows.members) for trial in trials])
    groups = [trial.groups for trial in trials if trial.groups is not None]
    sample = Sample(weights, np.concatenate(groups) if groups else None)
    runs = [_Run(trial, actions) for trial in trials]

    def gathered(of_run: Callable[[_Run], Any]) -> Any:
        return np.concatenate([of_run(run) for run in runs])

    def net(chosen: Ints, paid: Any, table: Floats) -> Estimate:
        """Return the mean, less the fees, of a table's amounts by action and class."""
        least, most = table.min() - np.max(paid), table.max() - np.min(paid)
        return sample.estimate(table[chosen, truths] - paid, least, most)

    chosen, paid = gathered(_Run.actions), gathered(lambda run: run.paid(costs))
    counts = np.zeros_like(gains)
    np.add.at(counts, (chosen, truths), weights)
    single = best_actions(counts.sum(axis=0)[None] / weights.sum(), actions, stakes)[0]
    earned, spread = gains[chosen, truths], float(np.ptp(gains, axis=0).max())
    questions = []
    asked = {*final.tree.splits.column[~final.tree.is_leaf].tolist()}
    for column in sorted(asked | {c for t in trials for c in _priced(t.choice)}):
        alone = np.arange(len(costs)) == column
        is_asked = np.concatenate([run.paid(alone * 1.0) for run in runs])
        share = float(np.average(is_asked, weights=weights))
        without = np.concatenate([run.actions_without(column) for run in runs])
        worth = sample.estimate(earned - gains[without, truths], -spread, spread)
        questions.append(Question(schema.names[column], share, share * float(costs[column]), worth))
    first = np.zeros_like(chosen)
    return Valuation(
        method,
        len(truths),
        stakes.objective,
        net(chosen, paid, gains).times(stakes.sign),
        actions.labels[single],
        net(first, 0.0, gains[[single]]).times(stakes.sign),
        net(chosen, paid, gains - gains[single]),
        net(gathered(_Run.models_actions), gathered(_Run.models_fees), gains).times(stakes.sign),
        net(first, 0.0, gains.max(axis=0)[None]).times(stakes.sign),
        tuple(sorted(questions, key=lambda question: -question.worth.value)),
        {
            actions.labels[a]: dict(zip(stakes.outcome.labels, counts[a].tolist(), strict=True))
            for a in actions.tie_order
        },
    )


def _priced(choice: Choice) -> list[int]:
    columns = choice.tree.splits.column[~choice.tree.is_leaf]
    return list(columns[choice.stakes.column_costs[columns] > 0].tolist())


class _Run:
    """A trial's rows, sent down its policy."""

    def __init__(self, trial: Trial, actions: Column) -> None:
        self._model, (self._tree, self._stakes), self._rows, _ = trial
        self._actions = actions
        self._leaves = Router.of(self._tree).leaves(self._rows.matrix, Team(1), self._rows.members)

    def actions(self) -> Ints:
        return np.asarray(self._tree.value.argmax(axis=1)[self._leaves])

    def paid(self, costs: Floats) -> Floats:
        return totals_from_root(self._tree.parent, fees(self._tree, costs)).take(self._leaves)

    def actions_without(self, column: int) -> Ints:
        """Act on the mix of the leaves that a row could reach, were this column unknown."""
        tree, rows = self._tree, self._rows
        asks = tree.splits.column == column
        splits = tree.splits.take(np.arange(tree.n_nodes), ~asks)._replace(
            column=tree.splits.column,
            other_branch=np.where(asks, AS_MISSING, tree.splits.other_branch),
            missing_branch=np.where(asks, SHARED, tree.splits.missing_branch),
        )
        router = Router.of(replace(tree, splits=splits))
        shares = router.values(self._stakes.shares, rows.matrix, Team(1))[rows.members]
        return best_actions(shares, self._actions, self._stakes)

    def models_actions(self) -> Ints:
        shares = probabilities(self._model, self._rows, self._stakes)
        return best_actions(shares, self._actions, self._stakes)

    def models_fees(self) -> Floats:
        """A single tree pays along each row's path, and several for every column that they use."""
        model, costs, members = self._model, self._stakes.column_costs, self._rows.members
        if not model.is_single_tree or not costs.any():
            return np.full(len(members), costs[model.used_columns].sum())
        paid = totals_from_root(model.tree.parent, fees(model.tree, costs))[:, None]
        return Router.of(model.tree).values(paid, self._rows.matrix, Team(1)).take(members)
