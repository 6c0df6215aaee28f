"""What a node answers, and on what evidence, in words."""

import numpy as np

from branchwise.errors import counted
from branchwise.model.model import Model
from branchwise.runtime.wording import amount, percent, quoted

_MOST_CLASSES_LISTED = 6


class Answers:
    def __init__(self, model: Model) -> None:
        self._model, self._tree = model, model.tree
        self._labels = model.schema.target.labels
        self._is_weighted = not np.array_equal(model.tree.weight, model.tree.n_rows)
        self._answers, self._digits = model.decide(model.tree.value), 4
        if not self._labels:
            # Enough digits to tell the leaves apart, however large an offset they share.
            values = self._answers
            if spread := np.ptp(values):
                self._digits = min(
                    17, max(4, 3 + int(np.ceil(np.log10(abs(values).max() / spread))))
                )

    def answer(self, node: int) -> str:
        answer = self._answers[node]
        return quoted(self._labels[answer]) if self._labels else amount(answer, self._digits)

    def size(self, node: int) -> str:
        rows = counted(self._tree.n_rows[node], "row")
        return f"{rows}, weight {amount(self._tree.weight[node])}" if self._is_weighted else rows

    def evidence(self, node: int) -> str:
        """Return the node's size, and the share of its class or the spread of its target."""
        tree = self._tree
        if self._labels:
            return f"{self.size(node)}, {percent(tree.value[node, self._answers[node]])}"
        if self._model.training.impurity != "squared_error" or not tree.impurity[node]:
            return self.size(node)
        return f"{self.size(node)}, sd {amount(np.sqrt(tree.impurity[node]), 3)}"

    def overview(self) -> str:
        """Return a line about the target as a whole."""
        name = quoted(self._model.schema.target.name)
        if not self._labels:
            centre = "median" if self._model.training.impurity == "absolute_error" else "mean"
            return f"{name}: {self.size(0)}; {centre} {self.answer(0)}"
        shares = self._tree.value[0]
        order = np.argsort(-shares, kind="stable")[:_MOST_CLASSES_LISTED]
        mix = ", ".join(f"{quoted(self._labels[k])} {percent(shares[k])}" for k in order)
        rest = len(shares) - len(order)
        return f"{name}: {self.size(0)}; {mix}" + (f" and {rest:,} more" if rest else "")
