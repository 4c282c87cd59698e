"""The options that several commands share, and reading their values."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import parameters_of
from graftboost.core.learner import registries


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


Data = Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or LIBSVM file.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file of any known format.")]
Label = Annotated[list[str] | None, _option("--label", "COLUMN", "The column to predict.")]
Weight = Annotated[str | None, _option("--weight", "COLUMN", "The rows' weights.")]
Qid = Annotated[str | None, _option("--qid", "COLUMN", "The rows' queries, for ranking.")]
Field = Annotated[
    list[str] | None,
    _option("--field", "[NAME=]COLUMN", "A named field for a plugin to read; it is no feature."),
]
Group = Annotated[
    str | None, _option("--group", "COLUMN", "Rows that no split may part; it is no feature.")
]
Time = Annotated[
    str | None, _option("--time", "COLUMN", "The rows' times, to validate on the future.")
]
Ignore = Annotated[list[str] | None, _option("--ignore", "COLUMN", "Leave a column out.")]
Categorical = Annotated[
    list[str] | None, _option("--categorical", "COLUMN", "Read a column's numbers as categories.")
]
Read = Annotated[
    list[str] | None, _option("--read", "NAME=VALUE", "An option of the file reader, as decimal=,")
]
Task = Annotated[
    str | None, _option("--task", "TASK", "classification, regression or ranking; else inferred.")
]
Set = Annotated[list[str] | None, _option("--set", "NAME=VALUE", "A parameter, as max_depth=4.")]
Config = Annotated[Path | None, _option("--config", "FILE", "Parameters in TOML; --set wins.")]
Rounds = Annotated[int | None, _option("--rounds", "N", "The number of rounds; else chosen.")]
Effort = Annotated[str | None, _option("--effort", "LEVEL", "fast, default or best.")]
TimeLimit = Annotated[
    float | None, _option("--time-limit", "SECONDS", "For each model's training.")
]
Progress = Annotated[
    bool | None,
    typer.Option("--progress/--no-progress", help="Show a bar; by default, on a terminal."),
]

_ROUNDS = ("num_rounds", "num_round", "num_boost_round", "n_estimators")
_PLAN = ("early_stopping_rounds", "validation_fraction", "effort", "time_limit")
_NOT_TEXT = ("header", "skip_rows", "num_features", "first_index", "missing")


def training_arguments(
    config: Path | None, settings: list[str] | None, **flags: Any
) -> dict[str, Any]:
    """Return the arguments of `auto.fit` that set the parameters and the plan. `flags` win."""
    earlier = _read_config(config)
    changes = parameter_changes(settings, earlier)
    merged = [*earlier.items(), *changes.items()]
    params = {"num_rounds" if name in _ROUNDS else name: value for name, value in merged}
    plan = {name: params.pop(name) for name in ("num_rounds", *_PLAN) if name in params}
    if config is not None and changes:
        params = _without_overruled(params, changes)
    plan |= {name: value for name, value in flags.items() if value is not None}
    return {**plan, "params": params}


def parameter_changes(settings: list[str] | None, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of `--set`, for the components that it or the `earlier` parameters name."""
    pairs = _pairs(settings, "--set")
    changes = {name: _typed(text) for name, text in pairs}
    if len(metrics := [_typed(text) for name, text in pairs if name == "eval_metric"]) > 1:
        changes["eval_metric"] = metrics
    texts = _text_parameters({**earlier, **changes}) if pairs else set()
    # A version such as 1.10 or a date is no number to a parameter that takes text.
    return changes | {
        name: text
        for name, text in pairs
        if name in texts and not isinstance(changes[name], str | list)
    }


def reader_options(read: list[str] | None, **columns: Any) -> dict[str, Any]:
    """Join the `--read` options with those that have flags of their own."""
    options = {name: value for name, value in columns.items() if value}
    if "fields" in options:
        parts = (text.partition("=") for text in options["fields"])
        options["fields"] = {name: column or name for name, _, column in parts}
    for name, text in _pairs(read, "--read"):
        if name in options:
            raise ParameterError(f"{name!r} is given twice. Several values go in a list: [...].")
        options[name] = _typed(text) if name in _NOT_TEXT or text.startswith("[") else text
    return options


def check_output(out: Path, *inputs: Path | None) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if out.is_dir():
        raise ParameterError(f"The output {str(out)!r} is a folder.")
    if not out.parent.is_dir():
        raise ParameterError(f"The output's folder, {str(out.parent)!r}, does not exist.")
    if out.exists() and any(
        path and path.exists() and os.path.samefile(out, path) for path in inputs
    ):
        raise ParameterError(f"The output {str(out)!r} is also an input.")


def _without_overruled(params: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Drop the parameters that `changes` sets under an alias, such as eta for learning_rate."""
    from graftboost.core.learner.wiring import wire

    latest = {name: value for name, value in params.items() if name in changes}
    in_force = wire({**latest, "verbosity": 0}, saved=params).given
    return {name: value for name, value in params.items() if name in in_force}


def _text_parameters(params: Mapping[str, Any]) -> set[str]:
    """Return the spellings of the text parameters of each component that `params` names."""
    words = set(re.findall(r"[^\s,@'\[\]]+", " ".join(map(str, params.values()))))
    return {
        prefix + spelling
        for registry in registries.ALL
        for name in words.intersection(registry.names())
        for field in parameters_of(registry.get(name))
        if field.type in (str, str | None)
        for spelling in field.spellings
        for prefix in ("", "objective_", "booster_", "metric_")
    }


def _pairs(items: list[str] | None, flag: str) -> list[tuple[str, str]]:
    parts = [item.partition("=") for item in items or ()]
    for name, sign, text in parts:
        if not (name and sign):
            raise ParameterError(f"{flag} takes NAME=VALUE; got {name + sign + text!r}.")
    return [(name.strip(), text) for name, _, text in parts]


def _typed(text: str) -> Any:
    """Read a value as TOML does. Anything else, such as a bare word, is text."""
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")[
            "value"
        ]
    except tomllib.TOMLDecodeError:
        return text


def _read_config(path: Path | None) -> dict[str, Any]:
    try:
        return {} if path is None else tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ParameterError(f"{path} is not TOML: {error}") from None
