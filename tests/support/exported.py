"""Running exported models in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd

DTYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "string": object}


def session_of(content):
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def input_types(content):
    return {it.name: it.type[7:-1] for it in session_of(content).get_inputs()}


def in_onnx(content, X, **more):
    """Return the outputs by name, for an array or a pandas frame."""
    session, given = session_of(content), dict(more)
    for described in session.get_inputs():
        if described.name not in given:
            cells = _cells(X[described.name]) if isinstance(X, pd.DataFrame) else X
            given[described.name] = np.asarray(cells, DTYPES[described.type[7:-1]])
    names = [described.name for described in session.get_outputs()]
    return dict(zip(names, session.run(None, given), strict=True))


def _cells(column):
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(object)[:, None]


def assert_close(found, expected):
    """Within 1e-5, or that share of the value."""
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
