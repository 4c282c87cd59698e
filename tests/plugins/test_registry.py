import re
import sys
import textwrap

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.plugins.discovery import Discovery
from graftboost.plugins.registry import Registry
from support import table, train
from support.processes import run_python

OBJECTIVE = """
    import attrs, numpy as np, graftboost as gb

    @attrs.frozen
    class Shifted(gb.Objective):
        shift: float = gb.parameter(0.0, "Added to the labels.", at_least=0)
        default_metric = "rmse"

        def gradients(self, margin, targets):
            return margin - targets.label - self.shift, np.ones_like(margin)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a distribution out as pip would."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def install(name, entry_points, source=OBJECTIVE):
        metadata = tmp_path / f"{name}-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(entry_points)
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        names.append(name)

    yield install
    for name in names:
        sys.modules.pop(name, None)


def objectives():
    return Registry("objectives", (gb.Objective,), Discovery())


def test_an_entry_point_is_imported_only_when_asked_for(install):
    install("lazy", "[graftboost.objectives]\nmy:shifted = lazy:Shifted")
    registry = objectives()
    assert {"my:shifted", "binary:logistic"} <= set(registry.names())
    assert "lazy" not in sys.modules
    assert registry.get("my:shifted") is sys.modules["lazy"].Shifted


def test_an_installed_hook_plugin_offers_components_and_watches_training(install, tmp_path):
    hooks = """
    @gb.hookimpl
    def graftboost_components(kind):
        return {"shifted": Shifted} if kind == "objectives" else None

    class Watcher(gb.Callback):
        def after_training(self, training):
            print("watched", training.learner.num_rounds)

    @gb.hookimpl
    def graftboost_callback():
        return Watcher()
    """
    install("hooked", "[graftboost]\nhooked = hooked", OBJECTIVE + hooks)
    printed = run_python(
        """
        import graftboost as gb
        learner = gb.Learner.create(objective="shifted", shift=2)
        print(learner.fit(gb.Dataset([[0], [1]], [5, 5]), 3).predict([[0]]))
        """,
        PYTHONPATH=tmp_path,
    )
    assert printed == "watched 3\n[7.]"


def test_broken_plugins_harm_only_themselves(install):
    install("garbled", "[graftboost.objectives]\nno equals sign")
    install("crashing", "[graftboost.objectives]\ncrash = crashing:X", "raise OSError('no disk')")
    install("badhook", "[graftboost]\nbadhook = badhook", "raise OSError('no tape')")
    install("stranger", "[graftboost.objectives]\nodd = stranger:Odd", "class Odd: pass")
    registry = objectives()
    assert issubclass(registry.get("binary:logistic"), gb.Objective)
    with pytest.raises(gb.PluginError, match="from crashing failed to load: OSError: no disk"):
        registry.get("crash")
    with pytest.raises(gb.PluginError, match="from stranger must be a subclass of Objective"):
        registry.get("odd")
    with pytest.raises(
        gb.PluginError, match=r"failed to load: garbled: .*badhook: OSError: no tape"
    ):
        registry.get("absent")


def test_nobody_silently_takes_anothers_name(install):
    install("usurper", "[graftboost.objectives]\nbinary:logistic = usurper:Shifted")
    with pytest.raises(gb.PluginError, match="claimed by usurper and graftboost"):
        objectives().get("binary:logistic")
    with pytest.raises(gb.PluginError, match="graftboost has 'rmse'"):
        gb.registry.metrics.register("rmse")(gb.registry.metrics.get("error"))


def test_a_registered_metric_takes_parameters_and_must_declare_its_direction():
    @attrs.frozen
    class Within(gb.Metric):
        reach: float = 1.0

        def evaluate(self, prediction, targets):
            return np.mean(np.abs(prediction - targets.label) < self.reach)

    X, y = table(100)
    gb.registry.metrics.register("within")(Within)
    try:
        with pytest.raises(gb.PluginError, match="must declare higher_is_better"):
            gb.Learner.create(eval_metric="within")
        Within.higher_is_better = True
        learner = train(X, y, 3, {"eval_metric": "within", "reach": 0.2})
    finally:
        gb.registry.metrics.unregister("within")
    expected = np.mean(np.abs(learner.predict(X) - y) < 0.2)
    assert learner.evaluate({"all": gb.Dataset(X, y)}) == {"all": {"within": expected}}
    assert "within" not in gb.registry.metrics.names()


def test_a_plugin_for_another_api_is_refused_when_asked_for(install):
    source = OBJECTIVE + "    GRAFTBOOST_PLUGIN_API = 2"
    install("future", "[graftboost.objectives]\nnext = future:Shifted", source)
    install("futurehook", "[graftboost]\nhook = futurehook", source)
    registry = objectives()
    assert registry.get("binary:logistic")
    with pytest.raises(gb.PluginError, match=r"from future .*plugin API 2, and .*plugin API 1"):
        registry.get("next")
    with pytest.raises(gb.PluginError, match="futurehook: It was written for plugin API 2"):
        registry.get("absent")


@pytest.mark.parametrize(("setting", "left"), [("1", []), ("x, My-Usurper", ["kept"])])
def test_the_environment_disables_plugins(install, monkeypatch, setting, left):
    install("my_usurper", "[graftboost.objectives]\nbinary:logistic = my_usurper:Shifted")
    install("other", "[graftboost.objectives]\nkept = other:Shifted")
    monkeypatch.setenv("GRAFTBOOST_DISABLE_PLUGINS", setting)
    registry = objectives()
    assert registry.get("binary:logistic").__name__ == "Logistic"
    assert [name for name in registry.names() if name == "kept"] == left
    with pytest.raises(gb.PluginError, match=r"turns off .*my_usurper"):
        registry.get("absent")


def test_training_saving_and_listing_go_on_beside_broken_plugins(install, tmp_path):
    source = """
        import attrs, graftboost as gb

        @attrs.frozen
        class Vague(gb.Objective):
            size: "Undefined" = 1

        class Greedy(gb.ModelFormat):
            def recognises(self, content): raise IndexError
            def read(self, content): raise IndexError

        @gb.hookimpl
        def graftboost_components(kind):
            return {"objectives": {"vague": Vague}, "formats": {"greedy": Greedy}}.get(kind, {1: 2})

        @gb.hookimpl
        def graftboost_callback():
            raise OSError("no log")
    """
    install("clumsy", "[graftboost]\nclumsy = clumsy", source)
    install("quitter", "[graftboost.formats]\nquit = quitter:X", "raise SystemExit(3)")
    install("garbled", "[graftboost.objectives]\nno equals sign")
    printed = run_python(
        """
        import warnings, graftboost as gb
        from graftboost.cli.plugins import list_components
        warnings.showwarning = lambda message, *_: print(message)
        learner = gb.Learner.create(top_k=1).fit(gb.Dataset([[0], [1]], [5, 5]), 0)
        learner.update(gb.Dataset([[0], [1]], [5, 5]))  # numba reads entry points too.
        print(gb.Learner.load(learner.to_bytes()).predict([[0]]))
        list_components()
        """,
        PYTHONPATH=tmp_path,
    )
    for line in (
        r"Training goes on without clumsy \(clumsy\): OSError: no log\n\[5.\]",
        r"objective +binary:logistic +graftboost +ok",
        r"objective +vague +clumsy.* failed: .*'Undefined'",
        r"format +quit +quitter +failed: .*SystemExit: 3",
        r"garbled +failed: Malformed metadata",
        r"clumsy.* failed: graftboost_components must return a dict by name",
    ):
        assert re.search(line, printed), line


def test_a_plugin_keeps_a_name_that_became_built_in_after_the_first_release(install_plugin):
    built_in = gb.registry.metrics.get("f1")
    own = gb.registry.metrics.register("f1")(type("Own", (built_in,), {}))
    try:
        assert gb.registry.metrics.get("f1") is own
    finally:
        gb.registry.metrics.unregister("f1")
    assert gb.registry.metrics.get("f1") is built_in

    source = "import graftboost as gb\nclass Older(gb.MeanMetric): pass"
    install_plugin("older", "[graftboost.metrics]\ngini = older:Older", source)
    assert gb.registry.metrics.get("gini").__name__ == "Older"
    assert gb.registry.metrics.provider("gini") == "older"
