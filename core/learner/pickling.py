"""What a pickled Learner holds, and how pickles of earlier releases find classes that have moved.

A pickle names each class by its module. To keep those names few, a Learner's model is pickled in
the model file format, and public classes go by their public paths. When any other class that a
pickle can name moves, add it to `_MOVED`. A class that gains a field needs `PickledByFields`.
"""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from graftboost.core.learner import configuration, model_files
from graftboost.core.learner.wiring import Components
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest
from graftboost.core.model.view import snapshot_of, view_of

# Module in pickles of version 1: (module today, names). Paths are below `graftboost`. Functions and
# base classes are listed because cloudpickle names them for classes defined in a script.
_MOVED = {
    "boosters.row_sampling": ("samplers.rows", "RowSampling"),
    "core.callbacks": (
        "core.learner.callbacks",
        "Checkpoint EarlyStopping LearningRateSchedule PrintScores",
    ),
    "core.cluster.gathering": ("core.contracts.placement", "shardwise"),
    "core.context": ("core.base.context", "Context"),
    "core.data.dataset": ("core.dataset", "Dataset"),
    "core.errors": (
        "core.base.errors",
        "DataError DataTypeError DeviceError DeviceMemoryError GraftboostWarning ModelFileError "
        "NotFittedError ParameterError",
    ),
    "core.keys": ("core.base.keys", "derive_key"),
    "core.linear_model": ("core.model.linear_model", "LinearModel"),
    "core.parameters": ("core.base.parameters", "Declaration _validate parameter"),
    "core.rounds": ("core.model.rounds", "RoundIndexError"),
    "core.state": ("core.model.snapshot", "Snapshot"),
    "core.tree": ("core.model.tree", "Forest LinearLeaves Member Tree"),
    "formats.legacy": ("", ""),
    "formats.legacy.format": ("formats.xgboost.legacy.format", "LegacyBinary"),
    "formats.native": ("formats.xgboost.native", "Json Ubjson"),
    "objectives.formula": ("objectives.formula.objective", "FormulaObjective MeanLoss"),
    "updaters.approx": ("updaters.hist.approx", "Approx"),
    "updaters.hist": ("updaters.hist.updater", "Hist"),
    "updaters.linear_leaves": ("updaters.linear_leaves.updater", "FitLinearLeaves"),
}


def pack(components: Components, snapshot: Snapshot | None) -> dict[str, Any]:
    """Component instances, and the model of a plugin's booster, are left to pickle itself."""
    model: Any = snapshot
    if snapshot is not None and type(snapshot.model) in (Forest, LinearModel):
        model = model_files.encode(view_of(snapshot), model_files.DEFAULT_FORMAT)
    return {
        "params": dict(components.given),
        "unused": sorted(components.unused),
        "providers": configuration.providers_of(components),
        "model": model,
    }


def unpack(packed: dict[str, Any]) -> tuple[Components, Snapshot | None]:
    model, unused = packed["model"], frozenset(packed["unused"])
    components = configuration.rewire(packed["params"], packed["providers"], {}, unused)
    return components, snapshot_of(model_files.read(model)) if isinstance(model, bytes) else model


def use_public_paths(module_name: str) -> None:
    """Make pickles name the classes in a module's `__all__` by that module, wherever they live."""
    module = sys.modules[module_name]
    for name in module.__all__:
        kind = vars(module).get(name)  # Not one that the module imports on first use
        if isinstance(kind, type) and kind.__module__.startswith("graftboost."):
            kind.__module__ = module_name


def find_moved(old_module: str, name: str) -> Any:
    """Return what an old pickle means by a name that has left its module.

    This is the `__getattr__` of old modules, including those whose path is now a package.
    """
    new_module, names = _MOVED.get(old_module.removeprefix("graftboost."), ("", ""))
    if name not in names.split():
        raise AttributeError(f"module {old_module!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"graftboost.{new_module}"), name)


class OldModuleFinder:
    """Import an old module as an empty one that knows where its classes went.

    Unpickling imports a class's module, so that must exist. Last on `sys.meta_path`, this finder
    is asked only about imports that would otherwise fail.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != "graftboost" or rest not in _MOVED:
            return None
        loader: Any = self  # Subclassing importlib.abc.Loader would slow `import graftboost`.
        return ModuleSpec(name, loader, is_package=True)  # It may have held other modules.

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(find_moved, module.__name__)
