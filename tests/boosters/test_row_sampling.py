import numpy as np
import pytest

import graftboost as gb
from graftboost.boosters.row_sampling import RowSampling
from graftboost.core.base.context import Context
from graftboost.core.cluster.shard import Shard
from support import table, trees_of


def test_unsampled_rows_enter_no_sum_but_get_their_margin():
    X, y = table(20_000)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(subsample=0.25, num_parallel_tree=2).fit(data, 3)
    covers = [tree.cover[0] for tree in trees_of(learner)]
    assert covers == pytest.approx([5000] * 6, rel=0.05)
    assert len(set(covers)) == 6
    np.testing.assert_array_equal(learner.predict(data), learner.predict(X))


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_gradient_based_sampling_is_unbiased_and_keeps_large_gradients(share):
    gradients = np.random.default_rng(0).lognormal(0, 1.5, (1, 500, 2)).astype(np.float32)
    sampling = RowSampling(subsample=share, sampling_method="gradient_based")
    masks, scaled = zip(
        *(
            sampling.draw(gradients, key, Shard.whole(gradients.shape[1]), Context())
            for key in range(400)
        ),
        strict=True,
    )
    assert np.mean(masks) == pytest.approx(share, rel=0.02)
    assert np.array(masks)[:, gradients[0, :, 0].argmax()].all()
    np.testing.assert_allclose(
        np.mean(scaled, axis=0).sum(axis=1), gradients.sum(axis=1), rtol=0.03
    )
