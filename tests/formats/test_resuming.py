"""Checkpoints, pickles, configurations and atomic saves."""

import copy
import errno
import os
import pickle
import subprocess

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.atomic import replacing
from support import train
from support.files import KINDS, X, assert_same_model, fitted, y
from support.processes import needs_posix, python_command

COPIES = {
    "json": lambda learner: gb.Learner.load(learner.to_bytes("json")),
    "ubj": lambda learner: gb.Learner.load(learner.to_bytes()),
    "pickle": lambda learner: pickle.loads(pickle.dumps(learner)),
    "deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("kind", KINDS)
def test_five_rounds_and_five_more_are_ten(kind, way):
    learner, _ = fitted(kind)
    resumed = COPIES[way](learner).fit(gb.Dataset(**KINDS[kind][1]), 5)
    assert_same_model(resumed, fitted(kind, 10)[0])
    assert learner.num_rounds == 5


def test_a_run_that_dies_resumes_from_its_checkpoint(tmp_path):
    class Dies(gb.Callback):
        def before_round(self, training):
            if training.round == 7:
                raise KeyboardInterrupt

    (learner, data), path = fitted("dart", 0), tmp_path / "run.ubj"
    with pytest.raises(KeyboardInterrupt):
        learner.fit(data, 10, callbacks=[gb.Checkpoint(path, 3), Dies()])
    resumed = gb.Learner.load(path)
    assert resumed.num_rounds == 6
    resumed.fit(data, 4, callbacks=[gb.Checkpoint(tmp_path / "{rounds}.json", 4)])
    assert sorted(os.listdir(tmp_path)) == ["10.json", "8.json", "run.ubj"]
    assert_same_model(gb.Learner.load(tmp_path / "10.json"), fitted("dart", 10)[0])
    with pytest.raises(gb.ParameterError, match="does not exist"):
        resumed.fit(data, 1, callbacks=[gb.Checkpoint(tmp_path / "absent" / "run")])


@pytest.mark.parametrize("way", COPIES)
def test_the_best_round_survives(way):
    valid = {"valid": gb.Dataset(X, y[::-1])}
    learner = gb.Learner.create().fit(gb.Dataset(X, y), 9, evals=valid, early_stopping_rounds=2)
    twin = COPIES[way](learner)
    assert (twin.best_iteration, twin.best_score) == (learner.num_rounds - 1, learner.best_score)
    assert twin.history == (learner.history if way in ("pickle", "deepcopy") else {})
    twin.attributes.clear()
    assert learner.attributes


@pytest.mark.parametrize("way", ["pickle", "deepcopy"])
def test_an_unfitted_learner_with_instances(way):
    objective = gb.registry.objectives.get("reg:pseudohubererror")(huber_slope=0.2)
    learner = gb.Learner.create(objective=objective, nthread=1, max_depth=2)
    twin, data = COPIES[way](learner), gb.Dataset(X, y)
    assert twin.params == learner.params
    assert_same_model(twin.fit(data, 2), learner.fit(data, 2))


def test_a_configuration_goes_without_the_model():
    params = {"monotone_constraints": {0: 1}, "eta": np.float32(0.5), "eval_metric": ["mae"]}
    learner, data = gb.Learner.create(params), gb.Dataset(X, y)
    other = gb.Learner.create(max_depth=1).load_config(learner.save_config())
    assert other.params == params
    assert_same_model(other.fit(data, 2), learner.fit(data, 2))
    assert train(X, y, 3).load_config(learner.save_config()).num_rounds == 3
    for text in ("", "[]", '{"params": 1}', "[" * 100_000):
        with pytest.raises(gb.ParameterError, match="configuration"):
            other.load_config(text)


def test_a_full_disk_leaves_the_previous_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "model").write_bytes(b"previous")
    learner, _ = fitted("sampled")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        learner.save(path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["model"], b"previous")


def test_a_sudden_death_leaves_the_previous_file(tmp_path):
    (path := tmp_path / "model").write_bytes(b"previous")
    code = f"""
        import os
        from graftboost.core.base.atomic import replacing
        with replacing({str(path)!r}) as file:
            file.write(bytes(1 << 20))
            os._exit(9)
        """
    assert subprocess.run(python_command(code)).returncode == 9
    assert path.read_bytes() == b"previous"


@needs_posix
def test_links_and_permissions_stay(tmp_path):
    (path := tmp_path / "model").write_bytes(b"previous")
    path.chmod(0o640)
    (link := tmp_path / "latest").symlink_to(path)
    with replacing(link) as file:
        file.write(b"next")
    assert (link.is_symlink(), path.read_bytes()) == (True, b"next")
    assert path.stat().st_mode & 0o777 == 0o640
