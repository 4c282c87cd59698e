"""Ctrl-C may land on any line, and must be answered soon."""

import signal
import sys
import time
from pathlib import Path

import attrs
import numpy as np
import pytest

import graftboost as gb
import graftboost.xgboost as xgb
from support import classes_of, table, train
from support.processes import needs_posix, run_python

X, Y = table(40, 3, levels=4)
PACKAGE = str(Path(gb.__file__).parent)
BOOSTERS = [
    {"objective": "rank:ndcg", "lambdarank_unbiased": True, "subsample": 0.8},
    {"one_drop": True, "tree_method": "exact"},
    {"booster": "gblinear", "eta": 0.01},
]


def is_interrupted(action, done):
    """Run `action`, interrupting it at the first line of ours that is not among `done`."""

    def trace(frame, event, _):
        place = (frame.f_code.co_filename, frame.f_lineno)
        if not place[0].startswith(PACKAGE):
            return None
        if event == "line" and place not in done:
            done.add(place)
            raise KeyboardInterrupt
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


@pytest.mark.parametrize("params", BOOSTERS, ids=str)
def test_a_learner_goes_on_after_an_interrupt_on_any_line(params):
    data, valid = (gb.Dataset(X, classes_of(Y, 3)) for _ in range(2))
    learner, straight = (gb.Learner.create(params, nthread=1) for _ in range(2))
    straight.fit(valid, 2, evals={"valid": valid})  # Compiles all that is needed.

    def one_round():
        return learner.fit(data, 1, evals={"valid": valid}).history

    done = set()
    while is_interrupted(one_round, done):
        if learner.num_rounds > 1:  # So that the next interrupt meets whole caches again
            one_round()
    assert len(done) > 300
    scores = one_round()
    straight.fit(valid, learner.num_rounds - 2)
    for rows in (X, data, valid):
        np.testing.assert_array_equal(learner.predict(rows), straight.predict(X))
    for metric, score in straight.evaluate({"valid": valid})["valid"].items():
        assert scores["valid"][metric] == pytest.approx([score], rel=1e-5)


def test_a_booster_goes_on_after_an_interrupt_on_any_line():
    def squared_error(margin, data):
        return margin - data.get_label(), np.ones_like(margin)

    params, data = {"nthread": 1, "subsample": 0.8}, xgb.DMatrix(X, Y, feature_names=list("abc"))
    straight = xgb.train(params, data, 1, obj=squared_error)
    booster, done = xgb.Booster(params, [data]), set()
    while is_interrupted(lambda: booster.update(data, 0, squared_error), done):
        pass
    rest = booster.num_boosted_rounds() - 1
    straight = xgb.train(params, data, rest, obj=squared_error, xgb_model=straight)
    assert booster.save_raw() == straight.save_raw()


@pytest.fixture(scope="module")
def long_jobs():
    """Each would take a minute or so."""
    rows, label = table(4000, 20, levels=0)
    learner = train(rows, label, 1, {"max_depth": 0})
    learner.explain(rows[:1]), learner.predict(rows)  # Compiles
    snapshot = learner.snapshot()
    forest = attrs.evolve(snapshot.model, rounds=snapshot.model.rounds * 200)
    learner.restore(attrs.evolve(snapshot, model=forest))
    many = np.lib.stride_tricks.sliding_window_view(np.resize(rows, 10**7), 20)
    wide = np.lib.stride_tricks.sliding_window_view(np.resize(rows, 10**6), 5000)[:100_000]
    return {
        "binning": lambda: train(wide, np.resize(label, len(wide)), 1),
        "training": lambda: train(rows, label, 10**5),
        "prediction": lambda: learner.predict(many),
        "interactions": lambda: learner.explain(many[:10_000], interactions=True),
    }


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of CPU time")
@pytest.mark.parametrize("job", ["binning", "training", "prediction", "interactions"])
def test_ctrl_c_is_answered_within_two_seconds(long_jobs, job):
    """In CPU time for each thread, so that a busy machine does not count."""
    earlier = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.thread_time()
    signal.setitimer(signal.ITIMER_PROF, 0.7)
    try:
        with pytest.raises(KeyboardInterrupt):
            long_jobs[job]()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
    assert time.thread_time() - start < 2.7


@needs_posix
def test_ctrl_c_is_answered_while_llvm_works_and_its_result_is_kept(tmp_path):
    printed = run_python(
        """
        import os, signal, threading
        from graftboost.core.compute.numba_patches.caching import KernelCache
        from graftboost.core.compute.jit import kernel
        from graftboost.core.compute.pool import map_tasks

        signal.signal(signal.SIGINT, signal.default_int_handler)
        both_have_begun, is_answered = threading.Barrier(2), threading.Event()

        def endless_step(*_):  # As deaf to Ctrl-C as a call into LLVM
            try:
                os.kill(os.getpid(), signal.SIGINT)
                print("in time" if is_answered.wait(60) else "late")
            except KeyboardInterrupt:
                print("lost")

        KernelCache.load_overload = endless_step
        double = kernel(lambda value: 2 * value)
        try:
            map_tasks(2, lambda _: double(0 * both_have_begun.wait()), 2)
        except KeyboardInterrupt:
            is_answered.set()
        print(double(21))
        """,
        NUMBA_CACHE_DIR=tmp_path,
    )
    assert printed.splitlines() == ["in time", "42"]
