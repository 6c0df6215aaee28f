"""A tree as if-then rules."""

from branchwise.explanation.answers import Answers
from branchwise.explanation.conditions import walk
from branchwise.model.model import as_model
from branchwise.runtime.wording import quoted


def rules(model: object) -> str:
    """Return one rule for each leaf, on a line of its own. Exactly one holds for any row.

    >>> import branchwise as bw
    >>> days = bw.read("example:weather")
    >>> print(bw.rules(bw.CARTClassifier(max_leaf_nodes=2).fit(days.drop("play"), days["play"])))
    IF outlook in {rainy, sunny} (or missing or unseen) THEN play = no  [10 rows, 50%]
    IF outlook = overcast THEN play = yes  [4 rows, 100%]

    All the questions that a path asks about one column are merged into one condition.
    """
    model = as_model(model)
    schema, answers, lines = model.schema, Answers(model), []
    for visit in walk(model.tree, schema):
        if model.tree.is_leaf[visit.node]:
            tests = [
                condition.words(schema.columns[index]) for index, condition in visit.path.items()
            ]
            lines.append(
                f"{'IF ' + ' AND '.join(tests) + ' THEN' if tests else 'ALWAYS'}"
                f" {quoted(schema.target.name)} = {answers.answer(visit.node)}"
                f"  [{answers.evidence(visit.node)}]"
            )
    return "\n".join(lines)
