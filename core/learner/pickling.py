"""What a pickled Learner holds. The model is in the file format, which outlives our classes."""

from typing import Any

from graftboost.core.contracts.model_format import SavedModel
from graftboost.core.learner import configuration, model_files
from graftboost.core.learner.wiring import Components
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest


def pack(components: Components, snapshot: Snapshot | None) -> dict[str, Any]:
    """Component instances, and the model of a plugin's booster, are left to pickle itself."""
    model: Any = snapshot
    if snapshot is not None and type(snapshot.model) in (Forest, LinearModel):
        saved = SavedModel(snapshot=snapshot, params={})
        model = model_files.encode(saved, model_files.DEFAULT_FORMAT)
    return {
        "params": dict(components.given),
        "unused": sorted(components.unused),
        "providers": configuration.providers_of(components),
        "model": model,
    }


def unpack(packed: dict[str, Any]) -> tuple[Components, Snapshot | None]:
    model, unused = packed["model"], frozenset(packed["unused"])
    components = configuration.rewire(packed["params"], packed["providers"], {}, unused)
    return components, model_files.read(model).snapshot if isinstance(model, bytes) else model
