"""From the keys of a `kind: causes` file to a `ProblemTree`."""

import re
from typing import Any

from branchwise.decide.causes import ProblemTree
from branchwise.decide.faults import Fault, Faults, Place, Text, no_such
from branchwise.decide.files.document import Entries
from branchwise.errors import notice

_KEYS = ("version", "kind", "title", "core", "causes", "effects", "objectives")
_MISSING_SOLUTION = re.compile(r"(a |the )?(lack|absence) of |(we |there is a )?need ", re.I)


def is_problem_tree(document: Any) -> bool:
    if not isinstance(document, Entries):
        return False
    fields = {key.strip().lower(): value for key, value in document.items()}
    return _kind(fields) == "causes" or ("core" in fields and "tree" not in fields)


def _kind(fields: dict[str, Any]) -> str:
    return str(fields.get("kind", "")).strip().lower()


def read_problem_tree(document: Entries, file: Place, faults: Faults) -> ProblemTree:
    fields: dict[str, Any] = {}
    for key, value in document.items():
        name = key.strip().lower()
        if name not in _KEYS:
            faults.add(file.at(key), no_such("key", key, _KEYS))
        elif fields.setdefault(name, value) is not value:
            faults.add(file.at(key), f"{name!r} is here twice.")
    faults.stop_if_any()
    if _kind(fields) not in ("", "causes"):
        raise file.at(fields["kind"]).error("a file with a core problem must be of kind: causes.")
    if (version := fields.get("version", "1")) not in ("1", "1.0"):
        raise file.at(version).error(f"this release reads only version 1, not {version!r}.")
    if not isinstance(fields.get("core"), str):
        raise file.error("it needs exactly one core problem, written as 'core: some words'.")
    if not isinstance(title := fields.get("title", ""), str):
        raise file.error("the title must be text. If it has ': ' in it, put it in quotes.")
    core = _statement(fields["core"])
    causes, effects = (_links(core, fields.get(key, []), file) for key in ("causes", "effects"))
    objectives = fields.get("objectives", {})
    if not isinstance(objectives, dict) or not all(isinstance(v, str) for v in objectives.values()):
        raise file.at(objectives).error("write each objective as 'the problem: the objective'.")
    if _MISSING_SOLUTION.match(core):
        advice = "the core problem reads as a missing solution. Say what is wrong today."
        notice(str(Fault(file.at(core), advice)))
    restated = {_statement(text): _statement(said) for text, said in objectives.items()}
    return ProblemTree(core, causes, effects, {**restated}, title, source=file.source)


def _statement(text: Text) -> str:
    return Text(" ".join(text.split())).on(text.line)


def _links(core: str, written: Any, file: Place) -> dict[str, list[str]]:
    """Read statements that nest as lists, as mappings or as both."""
    links: dict[str, dict[str, None]] = {}
    waiting = [(core, written)]
    while waiting:
        text, given = waiting.pop()
        if isinstance(given, list):
            waiting += [(text, item) for item in reversed(given)]
        elif isinstance(given, Entries):
            for key, below in reversed(given.items()):
                waiting += [(_statement(key), below), (text, key)]
        elif isinstance(given, Text) and given.strip():
            links.setdefault(text, {})[_statement(given)] = None
        else:
            raise file.at(text).error(f"there is an empty statement under {text!r}.")
    return {text: list(further) for text, further in links.items()}
