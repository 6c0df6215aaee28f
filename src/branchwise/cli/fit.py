"""`branchwise fit`"""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from branchwise.cli.options import AsJson, Jobs, pairs, reads_tables
from branchwise.cli.terminal import (
    announce_compiling,
    check_output,
    print_json,
    showing_progress,
    tell,
)
from branchwise.errors import BranchwiseError

if TYPE_CHECKING:
    from branchwise.data.reading.options import ReadOptions


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


@reads_tables
def fit(
    data: Annotated[
        str, Argument(help="A CSV, TSV, Excel, Parquet or ARFF file, or example:NAME.")
    ],
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[str | None, Option(metavar="MODEL", help="Save the model as JSON.")] = None,
    method: Annotated[str, Option(metavar="NAME", help="How to learn.")] = "cart",
    task: Annotated[
        Task | None, Option(case_sensitive=False, help="By default, by the target.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this table, not by folds.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it out. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Its numbers are codes. Repeatable.")
    ] = None,
    identifiers: Annotated[
        str | None,
        Option(metavar="drop|keep", help="What to do with columns that only identify rows."),
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COLUMN", help="How often each row counts.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out its groups whole.")
    ] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Test only on later rows.")] = None,
    folds: Annotated[int | None, Option(metavar="N", min=2, help="Folds for the score.")] = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="Such as entropy or poisson.")
    ] = None,
    prune: Annotated[
        str | None, Option(metavar="HOW", help="auto, cv, 1se, holdout or none.")
    ] = None,
    max_depth: Annotated[
        int | None, Option(metavar="N", help="The most questions on a path.")
    ] = None,
    max_leaf_nodes: Annotated[int | None, Option(metavar="N", help="The most leaves.")] = None,
    min_samples_leaf: Annotated[
        int | None, Option(metavar="N", help="The fewest rows in a leaf.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="NAME=VALUE", help="Any other parameter, as text or JSON. Repeatable."
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed of the folds.")] = 0,
    jobs: Jobs = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Learn a tree from a table, print it, and score it on rows that it has not seen."""
    check_output(out, data, test)
    if time and (group or folds):
        raise BranchwiseError(
            "--time makes its own folds, so it cannot go with --group or --folds."
        )
    named = {
        "criterion": criterion,
        "prune": prune,
        "max_depth": max_depth,
        "max_leaf_nodes": max_leaf_nodes,
        "min_samples_leaf": min_samples_leaf,
        "identifiers": identifiers,
        "n_jobs": jobs,
    }
    given = {name: value for name, value in named.items() if value is not None} | pairs(
        settings, "--set"
    )
    parameters = {"random_state": seed} | {
        name.replace("-", "_"): _value(v) for name, v in given.items()
    }

    import branchwise as bw
    from branchwise.cli.fit_report import FitReport
    from branchwise.learners.from_file import Roles, Study

    announce_compiling()
    roles = Roles(target, ignore or [], categorical or [], weight, group, time)
    study = Study(data, reading, roles, method, task.value if task else None, parameters)
    with showing_progress("Learning"):
        model = study.learn()
    with showing_progress("Scoring"):
        scores = study.test(model, test) if test else study.cross_validate(folds, seed)
    if out is not None:
        bw.save(model, out)
    report = FitReport(study, model, scores, out)
    if as_json:
        print_json(report.as_dict())
    else:
        print(report.text())
    if out is not None:
        tell(f"Saved the model to {out}.")


def _value(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    if text.lower() in ("none", "true", "false"):
        return {"true": True, "false": False}.get(text.lower())
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.lower()
