"""The gallery of leaks and honest plugins, each under ten seeds of the market and the audit."""

import sys
import tempfile
import warnings
from unittest import mock

import plugfolio
from benchmarks.harness import Row
from tests.walkforward.gallery import HONEST, LEAKS
from tests.walkforward.gallery_hidden import HIDDEN


def measure(seeds=range(10)):
    fooled, unnoticed, accused = [], [], []
    for seed in seeds:
        with (
            tempfile.TemporaryDirectory() as home,
            mock.patch.dict("os.environ", PLUGFOLIO_HOME=home),
        ):
            noise = plugfolio.simulate(16, 500, seed=seed, events=True)
            planted = plugfolio.simulate(16, 500, seed=seed, trend=0.2, events=True)
            for name, model in (LEAKS | {n: make(noise) for n, make in HIDDEN.items()}).items():
                if _passes(study := _study(noise, model, seed)):
                    unnoticed.append(f"{name} ({seed})")
                    fooled += [unnoticed[-1]] * _is_convincing(study)
            for name, model in HONEST.items():
                if not _passes(_study(planted, model, seed)):
                    accused.append(f"{name} ({seed})")
    leaks = f"{len(LEAKS) + len(HIDDEN)} leaks x {len(seeds)} seeds"
    yield Row(f"Called convincing, of {leaks}", len(fooled), "", target=0, note=", ".join(fooled))
    yield Row(
        f"Passed by the full audit, of {leaks}", len(unnoticed), "", note=", ".join(unnoticed)
    )
    honest = f"{len(HONEST)} honest plugins x {len(seeds)} seeds"
    yield Row(
        f"Accused or doubted, of {honest}", len(accused), "", target=0, note=", ".join(accused)
    )


def _study(market, model, seed):
    return plugfolio.Study(market, refit=100, seed=seed).add("model", **model)


def _passes(study):
    status, probes, _ = study.audit().loc["model"]
    return status == "ok" and probes > 0


def _is_convincing(study):
    with warnings.catch_warnings(action="ignore"):
        try:
            return "luck is an unlikely explanation" in " ".join(str(study.run()).split())
        except plugfolio.LookAheadError:
            return False


if __name__ == "__main__":
    for row in measure([int(seed) for seed in sys.argv[1:]] or range(10)):
        print(row.work, row.ours, row.note, sep=": ")
