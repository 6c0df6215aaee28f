"""From a tree or a diagram as written to its `Solver`."""

from typing import TypeAlias

from branchwise.decide.compiling import compiled
from branchwise.decide.diagrams.compiling import DiagramForm, compiled_diagram
from branchwise.decide.diagrams.solving import DiagramSolver
from branchwise.decide.diagrams.written import Diagram
from branchwise.decide.form import TreeForm
from branchwise.decide.problem import Problem
from branchwise.decide.solvers import Solver
from branchwise.decide.trees import TreeSolver
from branchwise.decide.utility import Number, UtilityLike

AnyProblem: TypeAlias = Problem | Diagram


def form_of(
    problem: AnyProblem, utility: UtilityLike | None = None, wealth: Number | None = None
) -> TreeForm | DiagramForm:
    if isinstance(problem, Diagram):
        return compiled_diagram(problem, utility, wealth)
    return compiled(problem, utility, wealth)


def solver_of(form: TreeForm | DiagramForm, is_drawn: bool = False) -> Solver:
    return TreeSolver(form, is_drawn) if isinstance(form, TreeForm) else DiagramSolver(form)
