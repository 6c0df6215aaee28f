"""Decision analysis: solve a decision tree, price information and test the assumptions.

A `Problem` is checked and parsed into a form (`compiling`), which unfolds into the states that its
paths can tell apart (`graph`). One `rollback` values those states for a `batch` of settings:
solving is a batch of one, and sensitivity and simulation are larger batches.
"""

from branchwise.decide.causes import ProblemTree
from branchwise.decide.criteria import criteria
from branchwise.decide.faults import ProblemError
from branchwise.decide.files.reading import load, loads
from branchwise.decide.files.schema import json_schema
from branchwise.decide.files.writing import dumps, save
from branchwise.decide.information import evpi, evsi
from branchwise.decide.problem import (
    Branch,
    Chance,
    Criterion,
    Decision,
    Dirichlet,
    Event,
    Lookup,
    Markov,
    Problem,
    State,
    Variable,
)
from branchwise.decide.sensitivity import sweep, switch_points, tornado, two_way
from branchwise.decide.simulation import Simulation, simulate
from branchwise.decide.solution import Solution, solve
from branchwise.decide.utility import Exponential, Formula, Linear, Logarithmic, Points, Power

__all__ = [
    "Branch",
    "Chance",
    "Criterion",
    "Decision",
    "Dirichlet",
    "Event",
    "Exponential",
    "Formula",
    "Linear",
    "Logarithmic",
    "Lookup",
    "Markov",
    "Points",
    "Power",
    "Problem",
    "ProblemError",
    "ProblemTree",
    "Simulation",
    "Solution",
    "State",
    "Variable",
    "criteria",
    "dumps",
    "evpi",
    "evsi",
    "json_schema",
    "load",
    "loads",
    "save",
    "simulate",
    "solve",
    "sweep",
    "switch_points",
    "tornado",
    "two_way",
]
