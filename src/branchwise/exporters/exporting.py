"""`bw.export`"""

from collections.abc import Mapping
from pathlib import Path

from branchwise.data.encoding import match_labels
from branchwise.data.schema import Label, Schema
from branchwise.errors import BranchwiseError, option, suggestion
from branchwise.exporters.combining import Plan
from branchwise.exporters.scripts import JavaScript, Python
from branchwise.exporters.sql import DIALECTS
from branchwise.model.model import as_model
from branchwise.runtime.wording import label_text

# Each format, and the settings that it takes.
FORMATS = {
    "python": (),
    "javascript": (),
    "sql": ("dialect", "probability_of", "columns"),
}
_SUFFIXES = {".py": "python", ".js": "javascript", ".mjs": "javascript", ".sql": "sql"}
_ALIASES = {"py": "python", "js": "javascript", "postgres": "postgresql"}


def export(
    model: object,
    format: str,
    *,
    dialect: str | None = None,
    probability_of: Label | None = None,
    columns: Mapping[str, str] | None = None,
) -> str:
    """Return a model as source text that gives the same answers."""
    fitted, format = as_model(model), _chosen("format", format, FORMATS)
    settings = {"dialect": dialect, "probability_of": probability_of, "columns": columns}
    for setting, value in settings.items():
        if value is not None and setting not in FORMATS[format]:
            takers = " and ".join(name for name, taken in FORMATS.items() if setting in taken)
            raise BranchwiseError(f"{option(setting)} is for {takers}, not for {format}.")
    if fitted.is_soft or fitted.is_density:
        raise BranchwiseError("A kernel or density tree cannot be exported exactly.")
    plan, schema = Plan(fitted), fitted.schema
    of_class = None if probability_of is None else _class_index(schema, probability_of)
    if format == "sql":
        writer = DIALECTS[_chosen("dialect", dialect or "sqlite", DIALECTS)]
        return writer(plan, _by_index(schema, columns or {})).source(of_class)
    return (Python if format == "python" else JavaScript)(plan).source()


def format_of(format: str | None, path: str | None) -> str:
    """Return the format that is asked for, or else that a file's name implies."""
    implied = _SUFFIXES.get(Path(path or "").suffix.lower())
    if format is None and implied is None:
        raise BranchwiseError(f"Choose a format with {option('format')}: {', '.join(FORMATS)}.")
    chosen = _chosen("format", implied if format is None else format, FORMATS)
    if implied not in (None, chosen):
        raise BranchwiseError(f"{option('format', chosen)} does not match the name {path}.")
    return chosen


def _chosen(what: str, given: object, choices: Mapping[str, object]) -> str:
    name = _ALIASES.get(str(given).lower(), str(given).lower())
    if name not in choices:
        raise BranchwiseError(f"There is no {what} {given!r}. {suggestion(name, choices)}")
    return name


def _class_index(schema: Schema, label: Label) -> int:
    if not schema.is_classification:
        raise BranchwiseError("A regression model has no probabilities.")
    [index] = match_labels([label], schema.target.labels)
    if index is None:
        hint = suggestion(label_text(label), map(label_text, schema.target.labels))
        raise BranchwiseError(f"There is no class {label!r}. {hint}")
    return index


def _by_index(schema: Schema, columns: Mapping[str, str]) -> dict[int, str]:
    index_of = {name: index for index, name in enumerate(schema.names)}
    for name in columns:
        if name not in index_of:
            raise BranchwiseError(
                f"The model has no column {name!r}. {suggestion(str(name), schema.names)}"
            )
    return {index_of[name]: str(place) for name, place in columns.items()}
