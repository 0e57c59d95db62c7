"""Runs the benchmarks' peers, in their own environments, as references."""

import pytest

from benchmarks.harness import ROOT, run_peer


def reference(script, *arguments, environment):
    if not (ROOT / f".venv-{environment}").exists():
        pytest.skip(f"install benchmarks/requirements-{environment}.txt in .venv-{environment}")
    return run_peer(script, *arguments, environment=environment)
