"""`branchwise report`"""

from typing import Annotated

from typer import Option

from branchwise.cli import problems, studying, subjects
from branchwise.cli.options import AsJson, reads_tables
from branchwise.cli.terminal import check_output, print_json, showing_progress, tell
from branchwise.data.read_options import ReadOptions
from branchwise.errors import BranchwiseError


@reads_tables
def report(
    file: subjects.SubjectFile,
    data: subjects.Data = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write .html, not to the screen.")
    ] = None,
    title: subjects.Title = None,
    weight: studying.Weight = None,
    group: studying.Group = None,
    time: studying.Time = None,
    folds: studying.Folds = None,
    settings: subjects.Settings = None,
    wtp: problems.Wtp = None,
    recall: problems.Recall = None,
    as_tree: problems.AsTree = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write one HTML page about a model or a problem."""
    import branchwise as bw
    from branchwise.reports.page import check_name

    check_output(out, file, data)
    if out is not None:
        check_name(out)
    if time and (group or folds):
        raise BranchwiseError(
            "--time makes its own folds, so it cannot go with --group or --folds."
        )
    if data is None and (weight or group or time or folds):
        raise BranchwiseError("--weight, --group, --time and --folds need a model and a table.")
    if not subjects.is_model(file):
        problem = subjects.open_problem(file, data, settings, reading)
        page = bw.report(problems.adjusted(problem, wtp, recall, as_tree), title=title)
    elif settings:
        raise BranchwiseError("--set changes a problem's variables, but this is a model.")
    else:
        model = problems.adjusted(subjects.open_model(file), wtp, recall, as_tree)
        rows = subjects.read_rows(model, data, reading, weight, group or time) if data else {}
        with showing_progress("Scoring"):
            page = bw.report(model, **rows, title=title, cv="time" if time else folds)
    if out is not None:
        page.save(out)
        tell(f"Wrote {out}.")
    if as_json:
        print_json({"html": page.html} if out is None else {"out": out})
    elif out is None:
        print(page.html)
