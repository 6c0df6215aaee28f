"""The options that say what to learn from a table, and how."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from branchwise.cli.options import Jobs, pairs
from branchwise.cli.terminal import announce_compiling
from branchwise.errors import BranchwiseError, notice

if TYPE_CHECKING:
    from branchwise.data.read_options import ReadOptions
    from branchwise.learners.from_file import Study

Folds = Annotated[int | None, Option(metavar="N", min=2, help="Folds for the score.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How often each row counts.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Hold out its groups whole.")]
Time = Annotated[str | None, Option(metavar="COLUMN", help="Test only on later rows.")]
Repeated = list[str] | None


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Subject(NamedTuple):
    """A table, its columns' roles, and the settings that every method takes."""

    data: str
    roles: dict[str, Any]
    task: Task | None
    settings: dict[str, Any]
    seed: int

    def study(
        self, reading: "ReadOptions", is_density: bool = False, client: Any = None
    ) -> "Study":
        roles, target = self.roles, self.roles["target"]
        if target is None and not is_density:
            raise BranchwiseError("Say which column to predict, with --target COLUMN.")
        if target is not None and is_density:
            notice(f"A density has no target, so {target!r} is left out.")
            roles = roles | {"target": None, "ignored": [*roles["ignored"], target]}
        from branchwise.learners.from_file import Roles, Study

        announce_compiling()
        task: Any = self.task.value if self.task and not is_density else None
        arguments = (self.data, reading, Roles(**roles), task, self.settings, self.seed)
        if client is None:
            return Study(*arguments)
        from branchwise.learners.from_files import SpreadStudy

        return SpreadStudy(client, *arguments)


def subject(
    data: Annotated[
        str, Argument(help="A CSV, TSV, Excel, Parquet or ARFF file, or example:NAME.")
    ],
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column to predict. Only a density needs none."),
    ] = None,
    task: Annotated[
        Task | None, Option(case_sensitive=False, help="By default, by the target.")
    ] = None,
    ignore: Annotated[Repeated, Option(metavar="COLUMN", help="Leave it out. Repeatable.")] = None,
    categorical: Annotated[
        Repeated, Option(metavar="COLUMN", help="Its numbers are codes. Repeatable.")
    ] = None,
    identifiers: Annotated[
        str, Option(metavar="drop|keep", help="What to do with columns that only identify rows.")
    ] = "drop",
    weight: Weight = None,
    group: Group = None,
    time: Time = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed of the folds.")] = 0,
    jobs: Jobs = None,
) -> Subject:
    if time and group:
        raise BranchwiseError("--time makes its own folds, so it cannot go with --group.")
    roles: dict[str, Any] = {
        "target": target,
        "ignored": ignore or [],
        "categorical": categorical or [],
    }
    roles |= {"weight": weight, "group": group, "time": time}
    return Subject(data, roles, task, {"identifiers": identifiers.lower(), "n_jobs": jobs}, seed)


class Method(NamedTuple):
    name: str
    settings: dict[str, Any]
    forced: list[str]


def method(
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="cart, oner, id3, c45, c50, chaid, m5, optimal, kernel, density, forest,"
            " extra, boosting or maple.",
        ),
    ] = "cart",
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="Such as entropy or poisson.")
    ] = None,
    prune: Annotated[
        str | None, Option(metavar="HOW", help="Such as 1se, holdout or none.")
    ] = None,
    max_depth: Annotated[
        int | None, Option(metavar="N", help="The most questions on a path.")
    ] = None,
    max_leaf_nodes: Annotated[int | None, Option(metavar="N", help="The most leaves.")] = None,
    min_samples_leaf: Annotated[
        int | None, Option(metavar="N", help="The fewest rows in a leaf.")
    ] = None,
    force: Annotated[
        Repeated,
        Option(metavar="SPLIT", help="Such as age, 'age<=18' or '2.1:port=C,Q'. Repeatable."),
    ] = None,
    settings: Annotated[
        Repeated,
        Option(
            "--set", metavar="NAME=VALUE", help="Any other parameter, as text or JSON. Repeatable."
        ),
    ] = None,
) -> Method:
    named = {
        "criterion": criterion,
        "prune": prune,
        "max_depth": max_depth,
        "max_leaf_nodes": max_leaf_nodes,
        "min_samples_leaf": min_samples_leaf,
    }
    given = {name: value for name, value in named.items() if value is not None}
    # The first equals sign parts them, since a value in JSON may hold labels such as <=50K.
    others = pairs(settings, "--set", str.partition)
    given |= {name.replace("-", "_"): text for name, text in others.items()}
    return Method(method, {name: _value(text) for name, text in given.items()}, force or [])


def _value(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    if text.lower() in ("none", "true", "false"):
        return {"true": True, "false": False}.get(text.lower())
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.lower()
