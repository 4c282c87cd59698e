import os

import numpy as np
import pytest

from graftboost.core.data import storage


@pytest.mark.parametrize("has_fallocate", [True, False], ids=["Linux", "macOS"])
@pytest.mark.skipif(os.name != "posix", reason="Windows does not report a file's blocks")
def test_zeros_in_a_file_take_their_space_at_once(tmp_path, monkeypatch, has_fallocate):
    def mapped(file, dtype, real=storage._mapped):
        taken.append(os.fstat(file.fileno()).st_blocks * 512)
        return real(file, dtype)

    taken = []
    monkeypatch.setattr(storage, "_mapped", mapped)
    if not has_fallocate:
        monkeypatch.delattr(os, "posix_fallocate", raising=False)
    zeros = storage.zeros((100_003, 3), np.float64, tmp_path)
    assert (zeros.shape, zeros.any()) == ((100_003, 3), False)
    assert taken[0] >= zeros.nbytes
