"""`branchwise prune`"""

from typing import Annotated

from typer import Argument, Option

from branchwise.cli import subjects
from branchwise.cli.terminal import check_output, tell
from branchwise.errors import BranchwiseError, counted


def prune(
    model: Annotated[str, Argument(help="A file saved by 'fit --out'.")],
    out: Annotated[str, Option(metavar="MODEL", help="Save the smaller model as JSON.")],
    node: Annotated[
        list[int] | None,
        Option(metavar="N", help="Make it a leaf, by its number in 'show --json'. Repeatable."),
    ] = None,
    max_leaf_nodes: Annotated[int | None, Option(metavar="N", help="The most leaves.")] = None,
) -> None:
    """Make a saved tree smaller, at given nodes or along its pruning path."""
    import branchwise as bw

    if not node and max_leaf_nodes is None:
        raise BranchwiseError("Say how to prune: with --node or --max-leaf-nodes.")
    check_output(out, model)
    pruned = bw.prune(subjects.open_model(model), nodes=node or None, max_leaf_nodes=max_leaf_nodes)
    bw.save(pruned, out)
    tell(f"Saved a tree of {counted(pruned.n_leaves, 'leaf', 'leaves')} to {out}.")
