"""The API reference is built from docstrings, so they must be there, whole and true."""

import doctest
import importlib
import inspect
import re
import typing

import pytest

import graftboost as gb
from graftboost.core.base.context import ContextParameters
from graftboost.core.base.parameters import fields_of, parameters_of
from graftboost.core.learner.wiring import LearnerParameters
from support import ROOT

MODULES = [
    name
    for page in sorted((ROOT / "docs" / "api").glob("*.md"))
    for name in re.findall(r"^::: (\S+)", page.read_text("utf-8"), re.M)
]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("graftboost")


def names_in(module):
    module = importlib.import_module(module)
    things = {name: getattr(module, name) for name in module.__all__}
    return {name: it for name, it in things.items() if hasattr(it, "__name__") and is_ours(it)}


def arguments_of(thing):
    if inspect.isclass(thing) and not is_ours(thing.__init__):
        return set()
    names = set(inspect.signature(thing).parameters) - {"self", "cls"}
    # A component's parameters carry their own help.
    declared = fields_of(thing) if hasattr(thing, "__attrs_attrs__") else ()
    return names - {field.name for field in declared}


def unexplained(thing, text):
    """Return the parameters that are neither in backticks nor an entry of a section."""
    pattern = r"`[^`\s]*\b{0}\b|^\s*\**{0}:"
    names = sorted(arguments_of(thing))
    return [name for name in names if not re.search(pattern.format(name), text, re.M)]


def members_of(kind):
    """Yield each public method or property, with the docstrings that it has or inherits."""
    for name in dir(kind):
        found = [vars(base)[name] for base in kind.__mro__ if name in vars(base)]
        found = [getattr(it, "fget", getattr(it, "__func__", it)) for it in found]
        if found and name[0] != "_" and inspect.isfunction(found[0]) and is_ours(found[0]):
            yield name, found[0], "\n".join(it.__doc__ or "" for it in found).strip()


def faults_in(name, thing):
    if not thing.__doc__:
        yield f"{name} has no docstring"
    shared = thing.__doc__ or ""
    if inspect.isclass(thing):
        # A class may explain once what several of its methods take.
        bases = [base for base in thing.__mro__ if is_ours(base)]
        shared = "\n".join(it.__doc__ or "" for base in bases for it in (base, base.__init__))
        for member, method, text in members_of(thing):
            if not text:
                yield f"{name}.{member} has no docstring"
            elif missing := unexplained(method, f"{text}\n{shared}"):
                yield f"{name}.{member} does not explain {missing}"
    if missing := unexplained(thing, shared):
        yield f"{name} does not explain {missing}"


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_docstring_with_its_parameters(module):
    assert [fault for item in names_in(module).items() for fault in faults_in(*item)] == []


def test_a_missing_docstring_or_parameter_is_found():
    def walk(self, steps, pace):
        """Take some `steps` at a pace."""

    kind = type("Walker", (), {"__doc__": "Walks.", "walk": walk, "rest": lambda self: None})
    kind.__module__ = kind.walk.__module__ = kind.rest.__module__ = "graftboost"
    assert list(faults_in("Walker", kind)) == [
        "Walker.rest has no docstring",
        "Walker.walk does not explain ['pace']",
    ]


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_in_docstrings_run(module):
    runner, texts = doctest.DocTestRunner(), {}
    for name, thing in names_in(module).items():
        texts[thing.__doc__ or ""] = name
        if inspect.isclass(thing):
            texts |= {text: f"{name}.{member}" for member, _, text in members_of(thing)}
    for text, name in texts.items():
        test = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
        assert not runner.run(test).failed, name


@pytest.mark.parametrize("name", ["Dataset", "Learner", "Objective", "cv"])
def test_the_main_names_have_an_example(name):
    assert ">>>" in getattr(gb, name).__doc__


def test_editors_complete_real_parameters_of_create_with_their_types():
    signature = inspect.signature(typing.get_overloads(gb.Learner.create)[0].__func__)
    offered = [it for it in signature.parameters.values() if it.kind is it.KEYWORD_ONLY]
    components = [LearnerParameters, ContextParameters]
    for registry in (gb.registry.updaters, gb.registry.samplers, gb.registry.objectives):
        components += map(registry.get, registry.names())
    declared = {}
    for field in (field for component in components for field in parameters_of(component)):
        for name in field.spellings:
            declared.setdefault(name, []).append(field)

    assert len(offered) > 20
    for it in offered:
        assert it.name in declared
        for field in declared[it.name]:
            if it.annotation in (int, float):
                assert it.annotation in (field.type, *typing.get_args(field.type)), it.name
            elif typing.get_origin(it.annotation) is typing.Literal:
                assert {*typing.get_args(it.annotation)} == {*field.declaration.choices}
