from graftboost.cli.app import run
from support.processes import run_python


def test_a_later_process_compiles_nothing(capsys):
    assert run(["warmup", "--all"]) == 0
    assert capsys.readouterr().err == ""
    printed = run_python(
        """
        import numpy as np, pandas as pd, scipy.sparse, graftboost as gb
        from graftboost.sklearn import GraftClassifier
        from numba.core import event
        X = np.random.default_rng(1).normal(size=(300, 7))
        thin = np.random.default_rng(1).random((300, 900)) < 0.05
        frame = pd.DataFrame(np.tile(X, (20, 1))).add_prefix("x")
        frame["kind"] = pd.Categorical(np.arange(6000) % 90)
        y = (frame["x0"] * frame["x1"] > np.sin(np.arange(6000) % 90)).to_numpy()
        with event.install_recorder("numba:compile") as compiled:
            learner = gb.Learner.create(objective="binary:logistic")
            learner.fit(gb.Dataset(X, X[:, 0] > 0), 2).predict(X)
            gb.Learner.create().fit(gb.Dataset(thin, X[:, 0]), 2)
            mixed = gb.Learner.create().fit(gb.Dataset(frame, y), 30)
            mixed.predict(frame)
            graft = GraftClassifier(effort="fast").fit(frame[:300], y[:300])
            record = frame[:1].to_dict("records")[0]
            for _ in range(6):
                learner.predict(X[:1]), learner.predict(scipy.sparse.csr_matrix(X[:1]))
                mixed.predict(frame[:1]), mixed.predict(record), graft.predict_proba(record)
        print(sorted({it.data["dispatcher"].__name__ for _, it in compiled.buffer}))
        """
    )
    assert printed == "[]"
