import re
import sys

import pytest

import plugfolio
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import build

GOOD = """
from dataclasses import dataclass

import plugfolio


@dataclass
class Reversal:
    days: int = 5

    def forecast(self, panel, start):
        return -panel.market.frame("close").pct_change(self.days).iloc[start:]


@plugfolio.hookimpl
def register_forecasters(register):
    register("reversal", Reversal)
"""


def registry_with(folder, **sources):
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    return Registry([folder])


def test_a_dropped_in_plugin_is_found_with_its_origin_and_takes_settings(tmp_path):
    registry = registry_with(tmp_path, mine=GOOD)

    assert registry.find("forecaster", "reversal").origin == str(tmp_path / "mine.py")
    assert build("forecaster", {"use": "reversal", "days": 9}, registry).prototype.days == 9
    assert not registry.problems


def test_no_plugin_outlives_its_registry(tmp_path):
    registry_with(tmp_path, mine=GOOD)

    with pytest.raises(plugfolio.InputError, match='no forecaster named "reversal"'):
        Registry().find("forecaster", "reversal")


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import not_installed", r"broken\.py failed to load: ModuleNotFoundError.*line 1"),
        ("def (", r"broken\.py failed to load: SyntaxError"),
        ("raise SystemExit(3)", r"broken\.py failed to load: SystemExit"),
        (
            GOOD.replace("register_forecasters", "register_forcasters"),
            'unknown hook "register_forcasters". Did you mean "register_forecasters"',
        ),
        (GOOD.replace("@plugfolio.hookimpl", ""), "register_forecasters without its decorator"),
        (GOOD.replace("(register):", "(registry):"), r"broken\.py failed to load.*registry"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_no_other(tmp_path, source, problem):
    registry = registry_with(tmp_path, broken=source, mine=GOOD)

    (reported,) = registry.problems
    assert re.search(problem, reported)
    assert registry.find("forecaster", "reversal")


def test_a_model_whose_plugin_is_broken_fails_alone(tmp_path):
    (tmp_path / "mine.py").write_text("import not_installed\n" + GOOD)
    models = {"mine": {"forecaster": "reversal"}, "other": {"forecaster": "momentum"}}
    study = plugfolio.Study(plugfolio.simulate(5, 200), plugins=[tmp_path], models=models)

    with pytest.warns(UserWarning, match="not_installed"):
        result = study.run()

    assert list(result.failures) == ["mine"]
    assert "other" in result.metrics.index


def test_a_duplicate_name_is_refused_with_both_origins(tmp_path):
    registry = registry_with(tmp_path, mine=GOOD.replace('"reversal"', '"ridge"'))

    with pytest.raises(plugfolio.InputError, match=r"twice, by plugfolio and by .*mine\.py"):
        registry.find("forecaster", "ridge")
    assert registry.find("forecaster", "momentum")


@pytest.mark.parametrize(
    ("kind", "choice", "message"),
    [
        ("forecaster", "grn", 'no forecaster named "grn". Did you mean "grnn"?'),
        ("forecaster", "pca", '"pca" is a reducer, not a forecaster'),
        ("forecaster", {"days": 5}, "has no `use`"),
        ("forecaster", {"use": "momentum", "day": 5}, 'no setting "day". Did you mean "days"?'),
        ("forecaster", {"use": "momentum", "days": "many"}, "cannot take days = 'many'"),
        ("forecaster", {"use": "sklearn.linear_model:Lasso", "alfa": 1}, 'Did you mean "alpha"?'),
        ("forecaster", "sklearn.linear_model:Laso", "cannot be imported"),
        ("forecaster", object(), "needs a `forecast` method"),
        ("forecaster", "sklearn.linear_model.Lasso", 'a colon: "sklearn.linear_model:Lasso"'),
        ("forecaster", {"use": "sklearn.linear_model:Lasso", "alpha": -1}, "refuses its settings"),
        ("forecaster", ["ridge"], "['ridge'] is no forecaster. Write one name"),
        ("reducer", "sklearn.manifold:TSNE", "needs a `reduce` method"),
    ],
)
def test_a_wrong_choice_is_explained(kind, choice, message):
    with pytest.raises(plugfolio.InputError, match=re.escape(message)):
        build(kind, choice, Registry())


@pytest.mark.parametrize("opening", ["", "from .good import register_forecasters"])
def test_a_folder_that_is_a_package_has_relative_imports_and_each_hook_once(tmp_path, opening):
    sources = {"__init__": opening, "good": f"from .days import DAYS\n{GOOD}", "days": "DAYS = 5"}
    registry = registry_with(tmp_path, **sources)

    assert registry.problems == []
    assert build("forecaster", "reversal", registry).prototype.days == 5


def test_a_missing_library_is_reported_when_the_model_is_added(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    with pytest.raises(plugfolio.InputError, match="pip install torch"):
        plugfolio.Study(plugfolio.simulate(3, 100)).add("deep", "lstm")


def test_a_plugin_named_like_a_library_hides_nothing(tmp_path):
    registry = registry_with(tmp_path, colorsys="import colorsys\ncolorsys.rgb_to_hsv\n" + GOOD)

    assert registry.find("forecaster", "reversal")


def test_every_built_in_loads_and_has_a_summary():
    entries = [entry for entry in Registry().entries if entry.origin == "plugfolio"]

    assert len(entries) > 30
    assert all(entry.summary for entry in entries)
    assert all(entry.load().__doc__ for entry in entries if not entry.missing)
