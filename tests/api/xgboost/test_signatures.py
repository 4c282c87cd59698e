import importlib
import importlib.util
import inspect
import subprocess
import sys

import pytest

import graftboost.xgboost as ours
from support import xgboost

NOT_OFFERED = {"RabitTracker"}
# Plumbing of XGBoost's C API that happens to have public names.
NOT_API = {"get_callbacks", "proxy", "reraise"}
ADDED_PARAMETERS = {"fields", "fields_eval_set"}
SPECIAL = {"__init__", "__call__", "__getitem__", "__iter__", "__copy__", "__deepcopy__"}
NAMES = {
    "core": "Booster DMatrix DataIter ExtMemQuantileDMatrix QuantileDMatrix build_info",
    "training": "train cv CVPack",
    "callback": " ".join(ours.callback.__all__),
    "collective": " ".join(set(ours.collective.__all__) - {"Op"}),
    "config": "set_config get_config config_context",
    "dask": "DaskDMatrix DaskQuantileDMatrix train predict inplace_predict",
    "interpret": "shap_values",
    "objective": "Objective TreeObjective",
    "plotting": "plot_importance plot_tree to_graphviz",
    "sklearn": "XGBModel XGBClassifier XGBRegressor XGBRanker XGBRFClassifier XGBRFRegressor",
}


def shape_of(function):
    """Names, kinds and defaults. A default that is a function counts as any other such."""
    return [
        (each.name, each.kind, "function" if inspect.isfunction(each.default) else default_of(each))
        for each in inspect.signature(function).parameters.values()
        if each.name not in ADDED_PARAMETERS
    ]


def default_of(parameter):
    default = parameter.default
    return repr(int(default) if isinstance(default, int) else default)


@pytest.mark.parametrize(
    ("module", "name"),
    [(module, name) for module in NAMES for name in sorted(NAMES[module].split())],
)
def test_the_signatures_are_xgboosts(module, name):
    xgboost()
    if importlib.util.find_spec(f"graftboost.xgboost.{module}") is None:
        pytest.skip(f"there is no module {module}")
    theirs = getattr(importlib.import_module(f"xgboost.{module}"), name)
    own = getattr(importlib.import_module(f"graftboost.xgboost.{module}"), name)
    if name in ours.__all__ and module != "dask":
        assert getattr(ours, name) is own
    if not inspect.isclass(theirs):
        assert shape_of(own) == shape_of(theirs)
        return
    for key, member in inspect.getmembers_static(theirs):
        if (key.startswith("_") and key not in SPECIAL) or key in NOT_API:
            continue
        if isinstance(member, property):
            assert isinstance(found := getattr(own, key), property), key
            assert found.fset or not member.fset, key
        elif inspect.isfunction(member) and member.__module__.startswith("xgboost"):
            assert shape_of(getattr(own, key)) == shape_of(member), key


def test_all_that_xgboost_exports_is_exported():
    xgb = xgboost()
    assert set(xgb.__all__) - set(ours.__all__) == NOT_OFFERED
    assert set(xgb.callback.__all__) == set(ours.callback.__all__)
    assert xgb.__version__ == ours.__version__


def test_importing_loads_no_heavy_library():
    heavy = {"sklearn", "matplotlib", "numba", "pandas", "scipy", "shap", "xgboost"}
    code = f"import sys, graftboost.xgboost; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
