"""`branchwise show`"""

from typing import Annotated

from typer import Argument, Option

from branchwise.cli.options import AsJson
from branchwise.cli.terminal import announce_compiling, print_json


def show(
    model: Annotated[str, Argument(help="A file saved by 'fit --out'.")],
    as_rules: Annotated[bool, Option("--rules", help="Print if-then rules.")] = False,
    max_depth: Annotated[int | None, Option(metavar="N", min=0, help="Fold deeper nodes.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a saved tree, or its rules."""
    import branchwise as bw

    announce_compiling()
    loaded = bw.load(model)
    if as_json:
        print_json({"target": loaded.schema.target.name, "nodes": bw.nodes(loaded).to_dicts()})
    else:
        print(bw.rules(loaded) if as_rules else bw.text(loaded, max_depth=max_depth))
