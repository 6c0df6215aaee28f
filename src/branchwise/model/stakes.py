"""What a policy's actions were chosen by."""

from typing import Literal, NamedTuple

from branchwise.data.schema import Column
from branchwise.runtime.arrays import Floats


class Stakes(NamedTuple):
    """A policy's target is its actions, so the classes that they answer to are kept here."""

    outcome: Column
    objective: Literal["maximize", "minimize"]
    payoffs: Floats  # [action, class]. They are costs if the objective is to minimize.
    column_costs: Floats  # By column: what it costs to observe it, once for a row.
    shares: Floats  # [node, class]

    @property
    def sign(self) -> int:
        """A payoff times this is a gain."""
        return 1 if self.objective == "maximize" else -1

    @property
    def noun(self) -> str:
        return "payoff" if self.objective == "maximize" else "cost"

    @property
    def regrets(self) -> Floats:
        """[action, class]: how far each action falls short of the best for that class."""
        gains = self.sign * self.payoffs
        return gains.max(axis=0) - gains
