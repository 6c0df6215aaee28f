"""Stakeholder-Specific Vulnerability Categorization: the CERT/CC's tables, and anyone's own."""

from branchwise.logic.ssvc.built_in import NAMES
from branchwise.logic.ssvc.deciding import Assessment, decide
from branchwise.logic.ssvc.files import load, save
from branchwise.logic.ssvc.points import DecisionPoint, Policy
from branchwise.logic.ssvc.rows import decide_rows

__all__ = [
    "NAMES",
    "Assessment",
    "DecisionPoint",
    "Policy",
    "decide",
    "decide_rows",
    "load",
    "save",
]
