"""Packing the installed graftboost as a wheel, for a logged model to carry."""

import base64
import hashlib
import importlib.metadata
import os
import zipfile
from pathlib import Path

import graftboost

_INFO = f"graftboost-{graftboost.__version__}.dist-info"
NAME = f"graftboost-{graftboost.__version__}-py3-none-any.whl"

_WHEEL = b"Wheel-Version: 1.0\nGenerator: graftboost\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write(folder: Path) -> None:
    """Write the wheel `NAME` into a new folder."""
    files, package = {f"{_INFO}/WHEEL": _WHEEL}, Path(graftboost.__file__).parent
    for parent, _, names in os.walk(package, followlinks=True):  # An editable install has links.
        for path in (Path(parent, name) for name in names if "__pycache__" not in parent):
            files[path.relative_to(package.parent).as_posix()] = path.read_bytes()
    distribution = importlib.metadata.distribution("graftboost")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if (text := distribution.read_text(name)) is not None:
            files[f"{_INFO}/{name}"] = text.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{_INFO}/RECORD"] = "".join([*record, f"{_INFO}/RECORD,,\n"]).encode()
    folder.mkdir()
    with zipfile.ZipFile(folder / NAME, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
