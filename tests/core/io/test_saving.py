import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import graftboost as gb
from graftboost.core.data.target_input import fields_of
from graftboost.core.io import array_file
from support import assert_same_trees

FIXTURES = Path(__file__).with_name("fixtures")
ROW = np.arange(60)
X = np.c_[ROW % 7 - 2.5, np.where(ROW % 5, ROW // 3, np.nan), (ROW % 4 == 0) * ROW]
y = ROW % 7 * (ROW % 3)
FRAME = pd.DataFrame({"größe": X[:, 0], "wood": np.array(["élm", "ash", None])[ROW % 3]})

IDS = np.c_[X[:, 0], 10**9 + ROW % 7]

# Each format version has a stored file of each. They must keep loading to what these make.
FIRST_KINDS = {
    "frame": lambda: gb.Dataset(FRAME, y, group=[20, 40], weight=[1, 2], base_margin=ROW / 60),
    "sparse": lambda: gb.Dataset(scipy.sparse.csr_array(X), np.c_[y, -y], missing=0),
    "codes": lambda: gb.Dataset(X, y).binned(),
    "rounded-sparse": lambda: gb.Dataset(scipy.sparse.csr_array(X), y).binned(),
    "bounds": lambda: gb.Dataset(
        X, y, label_lower_bound=y, label_upper_bound=np.where(y, y, np.inf)
    ),
}
KINDS = {
    **FIRST_KINDS,
    "wide-frame": lambda: gb.Dataset(
        FRAME.assign(at=pd.to_datetime(IDS[:, 1], unit="s", utc=True)), 1.7e9 + y
    ),
    "wide-sparse": lambda: gb.Dataset(scipy.sparse.csr_array(IDS.clip(0).astype("u4")), y),
    "fields": lambda: gb.Dataset(X, y, fields={"label": IDS, "größe/m": ROW / 60}),
    "wide-codes": lambda: gb.Dataset(IDS, y).binned(),
    "wide-rounded-sparse": lambda: gb.Dataset(scipy.sparse.csr_array(IDS), y).binned(),
}
STORED = [*((1, kind) for kind in FIRST_KINDS), *((array_file.VERSION, kind) for kind in KINDS)]


def assert_same_data(found, expected, **params):
    assert found.schema == expected.schema
    np.testing.assert_equal(*(fields_of(data.targets) for data in (found, expected)))
    assert found.dump_bins(60) == expected.dump_bins(60)
    assert_same_trees(*(gb.Learner.create(params).fit(data, 3) for data in (found, expected)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_round_trip(kind, on_disk, tmp_path):
    KINDS[kind]().save(tmp_path / "data.gbd")
    loaded = gb.Dataset.load(tmp_path / "data.gbd", folder=tmp_path if on_disk else None)
    loaded.save(tmp_path / "data.gbd")  # Over the very file that it maps.
    assert_same_data(loaded, KINDS[kind]())
    assert loaded.schema.kinds == KINDS[kind]().schema.kinds


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("wide")])
def test_neighbouring_ids_stay_apart_in_a_file(kind, tmp_path):
    KINDS[kind]().save(tmp_path / "data.gbd")
    loaded = gb.Dataset.load(tmp_path / "data.gbd")
    loaded = loaded.with_fields(label=ROW % 7 % 2, feature_weights=np.eye(loaded.num_features)[-1])
    found = gb.Learner.create().fit(loaded, 30).predict(loaded)
    np.testing.assert_allclose(found, ROW % 7 % 2, atol=0.01)


def test_values_that_float32_holds_take_four_bytes(tmp_path):
    gb.Dataset(X, y).save(tmp_path / "data.gbd")
    _, arrays = array_file.read(tmp_path / "data.gbd")
    assert arrays["values"].dtype == arrays["field/label"].dtype == np.float32


def test_a_loaded_datasets_file_may_be_copied_over_or_cut_short(tmp_path):
    """In a process of its own, since reading a map beyond its file's end is fatal."""
    code = """
import shutil, numpy as np, graftboost as gb
X = np.random.default_rng(0).normal(size=(50_000, 5))
gb.Dataset(X, X[:, 0]).save("large.gbd")
gb.Dataset(X[:100] + 1, X[:100, 1]).save("small.gbd")
data = gb.Dataset.load("large.gbd")
shutil.copy("small.gbd", "large.gbd")
assert np.array_equal(data.features.read_wide(slice(None)), X)
open("large.gbd", "wb").close()
assert np.array_equal(data.features.read_wide(slice(None)), X)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=120)


@pytest.mark.parametrize(("version", "kind"), STORED)
def test_stored_files_of_every_version_load(kind, version):
    assert_same_data(gb.Dataset.load(FIXTURES / f"version-{version}-{kind}.gbd"), KINDS[kind]())


def test_fixed_bins_keep_their_parameters(tmp_path):
    params = {"max_bin_by_feature": [4, 9, 3], "forced_bins": {0: [0.25]}, "zero_as_missing": True}
    data = gb.Dataset(X, y).binned(keep_raw=True, **params)
    data.save(tmp_path / "data.gbd")
    assert_same_data(gb.Dataset.load(tmp_path / "data.gbd"), data, **params)


def test_a_subset_is_saved_with_its_own_rows(tmp_path):
    part = gb.Dataset(np.c_[np.arange(2000.0)], np.sin(np.arange(2000))).subset(slice(0, 900))
    part.save(tmp_path / "part.gbd")
    assert_same_data(gb.Dataset.load(tmp_path / "part.gbd"), part)


def test_features_are_mapped_and_not_read(tmp_path):
    gb.Dataset(X, y).save(tmp_path / "data.gbd")
    assert not gb.Dataset.load(tmp_path / "data.gbd").features.read(slice(None)).base.flags.owndata


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def write_half(file, *_):
        file.write(b"half")
        raise OSError("disk full")

    KINDS["codes"]().save(tmp_path / "data.gbd")
    monkeypatch.setattr(array_file, "write", write_half)
    with pytest.raises(OSError, match="disk full"):
        KINDS["frame"]().save(tmp_path / "data.gbd")
    assert_same_data(gb.Dataset.load(tmp_path / "data.gbd"), KINDS["codes"]())
    assert len(list(tmp_path.iterdir())) == 1


@given(st.sampled_from(list(KINDS)), st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_refused_unless_it_hit_padding(tmp_path_factory, kind, where, truncate):
    content = bytearray((FIXTURES / f"version-2-{kind}.gbd").read_bytes())
    place, path = int(where * len(content)), tmp_path_factory.mktemp("damaged") / "data.gbd"
    content[place] ^= 0x10
    path.write_bytes(content[:place] if truncate else content)
    try:
        loaded = gb.Dataset.load(path)
    except gb.DataError:
        return
    assert_same_data(loaded, KINDS[kind]())


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("codes", "codes", 200),
        ("codes", "bins/starts", 5),
        ("codes", "bins/limits", np.nan),
        ("sparse", "csr/indices", 3),
        ("sparse", "csr/indptr", 999),
        ("frame", "values", 2),
        ("wide-codes", "buckets/1", np.nan),
        ("wide-codes", "buckets/1", 2e9),
    ],
)
def test_arrays_with_a_true_checksum_are_checked_too(kind, name, value, tmp_path):
    content, arrays = array_file.read(FIXTURES / f"version-2-{kind}.gbd")
    arrays[name] = arrays[name].copy()
    arrays[name].flat[1] = value
    with (tmp_path / "data.gbd").open("wb") as file:
        array_file.write(file, content, {key: array_file.Blocks.of(a) for key, a in arrays.items()})
    with pytest.raises(gb.DataError, match=r"data\.gbd"):
        gb.Dataset.load(tmp_path / "data.gbd")


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    header = json.dumps({"version": array_file.VERSION + 1}).encode()
    prefix = array_file.MAGIC + struct.pack("<QQ", len(header), zlib.crc32(header))
    (tmp_path / "data.gbd").write_bytes(prefix + header)
    with pytest.raises(gb.DataError, match="upgrade graftboost"):
        gb.Dataset.load(tmp_path / "data.gbd")
