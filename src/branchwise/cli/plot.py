"""`branchwise plot`"""

from enum import StrEnum
from typing import Annotated

from typer import Option

from branchwise.cli import problems, subjects
from branchwise.cli.options import AsJson, reads_tables
from branchwise.cli.terminal import check_output, print_json, tell
from branchwise.data.read_options import ReadOptions
from branchwise.errors import BranchwiseError


class Format(StrEnum):
    svg = "svg"
    dot = "dot"
    mermaid = "mermaid"


@reads_tables
def plot(
    file: subjects.SubjectFile,
    data: subjects.Data = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write .svg, .png, .pdf, .dot or .mmd.")
    ] = None,
    kind: Annotated[
        Format | None,
        Option("--format", case_sensitive=False, help="What to print. By default, SVG."),
    ] = None,
    row: subjects.Row = None,
    settings: subjects.Settings = None,
    tree: Annotated[int | None, Option(metavar="N", min=1, help="Which of several trees.")] = None,
    policy_only: Annotated[bool, Option("--policy-only", help="Only the best policy.")] = False,
    objectives: Annotated[
        bool, Option("--objectives", help="A problem tree's objective tree.")
    ] = False,
    max_leaves: Annotated[
        int | None, Option(metavar="N", min=2, help="Fold to so many tips.")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="N", min=0, help="Fold deeper nodes.")] = None,
    title: subjects.Title = None,
    scale: Annotated[float, Option(metavar="X", help="A PNG's pixels to each of the SVG's.")] = 2,
    wtp: problems.Wtp = None,
    recall: problems.Recall = None,
    as_tree: problems.AsTree = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Draw a model, a decision problem or a problem tree. With a row, highlight its path."""
    from branchwise.drawing import picture

    check_output(out, file, data)
    if out is not None and kind not in (None, picture.picture_format(out)):
        raise BranchwiseError(f"--format {kind} does not match the name {out}.")
    if subjects.is_model(file):
        subject = subjects.open_model(file)
        has_row = data is not None or row is not None or settings
        case = subjects.read_row(subject, data, row, settings, reading) if has_row else None
    else:
        subject, case = subjects.open_problem(file, data, settings, reading), row
    drawn = picture.plot(
        problems.adjusted(subject, wtp, recall, as_tree),
        row=case,
        tree=tree,
        policy_only=policy_only,
        objectives=objectives,
        max_leaves=max_leaves,
        max_depth=max_depth,
        title=title,
    )
    if out is not None:
        drawn.save(out, scale=scale)
        tell(f"Wrote {out}.")
        if as_json:
            print_json({"out": out})
    elif as_json:
        print_json({kind or "svg": getattr(drawn, kind or "svg")()})
    else:
        print(getattr(drawn, kind or "svg")(), end="")
