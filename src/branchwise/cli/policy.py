"""`branchwise policy`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from branchwise.cli import problems, studying, subjects
from branchwise.cli.options import AsJson, pairs, reads_tables
from branchwise.cli.terminal import announce_compiling, check_output, showing_progress, tell
from branchwise.data.read_options import ReadOptions
from branchwise.errors import BranchwiseError, option

_TEST = "Prediction"


@reads_tables
def policy(
    subject: Annotated[
        str, Argument(help="A classifier saved by 'fit --out', or a problem to solve.")
    ],
    data: Annotated[
        str | None, Argument(help="For a classifier: its training table, or new rows.")
    ] = None,
    payoffs: Annotated[
        str | None,
        Option(metavar="FILE", help="A row for each action and a column for each class; or YAML."),
    ] = None,
    column_cost: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=COST", help="What observing it costs. Repeatable."),
    ] = None,
    objective: Annotated[
        str | None, Option(metavar="maximize|minimize", help="Minimize if the payoffs are costs.")
    ] = None,
    out: Annotated[str | None, Option(metavar="MODEL", help="Save the policy as a model.")] = None,
    problem: Annotated[
        str | None, Option(metavar="FILE", help="Write it as a decision problem, to edit.")
    ] = None,
    test_in: Annotated[
        str | None,
        Option(
            metavar="PROBLEM", help="Price it as a test in this problem, which --problem saves."
        ),
    ] = None,
    of: Annotated[
        str | None, Option(metavar="EVENT", help="For --test-in: the event that it predicts.")
    ] = None,
    weight: studying.Weight = None,
    group: studying.Group = None,
    time: studying.Time = None,
    folds: studying.Folds = None,
    decision: Annotated[
        str | None, Option(metavar="NAME", help="For a problem: answer only this decision.")
    ] = None,
    values: problems.Values = None,
    wtp: problems.Wtp = None,
    recall: problems.Recall = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Turn a classifier into actions and say what they are worth, or a problem into a model."""
    for output in (out, problem):
        check_output(output, subject, data, payoffs, test_in)
    if out and problem and Path(out).resolve() == Path(problem).resolve():
        raise BranchwiseError("--out and --problem need different files.")
    announce_compiling()
    import branchwise as bw

    terms: dict[str, Any] = {"payoffs": payoffs, "column_cost": column_cost, "objective": objective}
    roles: dict[str, Any] = {"weight": weight, "group": group, "time": time, "folds": folds}
    made = written = None
    result: dict[str, Any] = {}
    if not subjects.is_model(subject):
        if payoffs is not None:
            raise BranchwiseError(
                f"--payoffs needs a classifier, which {subject} is not. Save one with 'fit --out'."
            )
        _refuse("to a problem", **terms, **roles, problem=problem, test_in=test_in, of=of)
        opened = subjects.open_problem(subject, data, values, reading)
        made = bw.policy(problems.adjusted(opened, wtp, recall), decision=decision)
    else:
        _refuse("to a model", set=values, decision=decision, wtp=wtp, recall=recall)
        model = subjects.open_model(subject)
        rows = _rows(model, data, reading, **roles)
        host = None if test_in is None else bw.decide.load(test_in)
        with showing_progress("Valuing"):
            if host is None or payoffs is not None:
                costs = pairs(column_cost, "--column-cost")
                made = bw.policy(
                    model, payoffs=payoffs, column_costs=costs, objective=objective, **rows
                )
            else:
                _refuse("without --payoffs", **terms, out=out)
            if host is not None:
                given = {} if made else rows
                written = bw.policies.with_test(host, made or model, of=of, name=_TEST, **given)
                result["evsi"] = bw.decide.evsi(written, _TEST)
                result["evpi"] = bw.decide.evpi(written, written.events[_TEST].given)
            else:
                _refuse("without --test-in", of=of)
                written = None if problem is None else bw.policies.as_problem(made)
    if written is not None and problem is not None:
        bw.decide.save(written, problem)
        tell(f"Wrote the problem to {problem}.")
    if made is not None:
        if out is not None:
            bw.save(made, out)
            tell(f"Saved the policy to {out}.")
        result |= {"rules": bw.rules(made).split("\n"), "n_leaves": made.n_leaves}
        result |= {"held_out": made.valuation.as_dict()} if made.valuation else {}
    problems.give(result, as_json, lambda: _text(made, result, test_in))


def _rows(
    model: Any,
    data: str | None,
    reading: ReadOptions,
    weight: str | None,
    group: str | None,
    time: str | None,
    folds: int | None,
) -> dict[str, Any]:
    if data is None:
        _refuse("without a table", weight=weight, group=group, time=time, folds=folds)
        return {}
    if time:
        _refuse("with --time, which makes its own folds", group=group, folds=folds)
    if model.stakes is not None:
        return {}  # It is refused for what it is, not for the column of actions that a table lacks.
    rows = subjects.read_rows(model, data, reading, weight, group or time)
    return rows | {"cv": "time" if time else folds}


def _refuse(where: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise BranchwiseError(f"{option(name)} does not apply {where}.")


def _text(made: object, result: dict[str, Any], test_in: str | None) -> str:
    from branchwise.runtime.wording import amount

    parts = [str(made)] if made else []
    if "evsi" in result:
        parts.append(
            f"As a test in {test_in}, it is worth {amount(result['evsi'])} (EVSI)."
            f" A perfect test would be worth {amount(result['evpi'])}."
        )
    return "\n\n".join(parts)
