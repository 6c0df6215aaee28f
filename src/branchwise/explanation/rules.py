"""A tree as if-then rules."""

from collections.abc import Iterator

from branchwise.data.schema import Schema
from branchwise.explanation.answers import Answers, aside
from branchwise.explanation.conditions import routing_notes, walk
from branchwise.model.model import Model, as_model
from branchwise.model.tree import Tree
from branchwise.runtime.wording import quoted


def rules(model: object) -> str:
    """Return one rule for each leaf, on a line of its own. Exactly one holds for any row.

    >>> import branchwise as bw
    >>> days = bw.read("example:weather")
    >>> print(bw.rules(bw.CARTClassifier(max_leaf_nodes=2).fit(days.drop("play"), days["play"])))
    IF outlook in {rainy, sunny} (or missing or unseen) THEN play = no  [10 rows, 50%]
    IF outlook = overcast THEN play = yes  [4 rows, 100%]

    All the questions that a path asks about one column are merged into one condition. C5.0's own
    rules may overlap and leave rows out: those that hold vote, and a last line gives the default.
    """
    model = as_model(model)
    lines = []
    for number, tree in enumerate(model.trees, 1):
        if not model.is_single_tree and model.combination != "rules":
            lines += [""] * (number > 1) + [f"Tree {number} of {len(model.trees)}"]
        answers = Answers(model, tree)
        for leaf, tests in leaf_conditions(tree, model.schema):
            if model.combination != "rules" or tree.weight[leaf]:
                answer = " ".join(answers.equation(leaf))
                when = f"IF {tests} THEN" if tests else "ALWAYS"
                lines.append(
                    f"{when} {quoted(model.schema.target.name)}"
                    f" = {answer}{aside(answers.evidence(leaf))}"
                )
        lines += answers.sets
    return "\n".join(lines + closing_notes(model))


def closing_notes(model: Model) -> list[str]:
    """Return what a reader needs, besides the trees, to work out an answer."""
    lines = []
    if model.default is not None:
        label = model.schema.target.labels[model.decide(model.default[None])[0]]
        lines += [
            f"OTHERWISE {quoted(model.schema.target.name)} = {quoted(label)}",
            "The rules that hold vote with their confidence. None holds for a missing value.",
        ]
    elif model.combination == "vote":
        lines.append(
            "Each tree votes for its answer with the confidence shown. The most votes win."
        )
    return lines + routing_notes(model.trees)


def leaf_conditions(tree: Tree, schema: Schema) -> Iterator[tuple[int, str]]:
    """Yield each leaf, in reading order, with all that must hold to reach it."""
    for visit in walk(tree, schema, fallbacks=False):
        if tree.is_leaf[visit.node]:
            tests = (
                condition.words(schema.columns[index]) for index, condition in visit.path.items()
            )
            yield visit.node, " AND ".join(tests)
