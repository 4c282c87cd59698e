"""Running code in a new interpreter."""

import os
import subprocess
import sys
import textwrap

import pytest

needs_posix = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX's fork, signals, resource limits or file permissions"
)


def python_command(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def run_python(code, **environment):
    """Return what the code printed; it must succeed. A PYTHONPATH goes before this process's."""
    variables = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    if "PYTHONPATH" in environment and os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
    result = subprocess.run(
        python_command(code), env=variables, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
