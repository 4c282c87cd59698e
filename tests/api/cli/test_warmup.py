from graftboost.cli.app import run
from support.processes import run_python


def test_a_later_process_compiles_nothing(capsys):
    assert run(["warmup", "--all"]) == 0
    assert capsys.readouterr().err == ""
    printed = run_python(
        """
        import numpy as np, graftboost as gb
        from numba.core import event
        X = np.random.default_rng(1).normal(size=(300, 7))
        thin = np.random.default_rng(1).random((300, 900)) < 0.05
        with event.install_recorder("numba:compile") as compiled:
            learner = gb.Learner.create(objective="binary:logistic")
            learner.fit(gb.Dataset(X, X[:, 0] > 0), 2).predict(X)
            gb.Learner.create().fit(gb.Dataset(thin, X[:, 0]), 2)
        print(len(compiled.buffer))
        """
    )
    assert printed.split() == ["0"]
