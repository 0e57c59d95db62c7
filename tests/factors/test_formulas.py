"""Parsing, look-back, labels, columns and plugins' operators."""

import pickle
import random
import time

import numpy as np
import pytest

import plugfolio
from plugfolio import Formula, FormulaSet, InputError
from plugfolio.features.formula import evaluate, kernels, layout, operators
from plugfolio.features.formula.graph import NUMBER_ARGUMENTS
from plugfolio.features.history import first_row
from tests.factors.markets import awkward, market_of, values_of

NAN = np.nan


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 + 3 * 4 - 6 / 2 / 3", 13),
        ("-2 ^ 2", -4),
        ("2 ^ 3 ** 2", 512),
        ("2 ^ -1 * 4", 2),
        ("1 < 2 ? 1e1 : 0 ? 2. : .5", 10),
        ("1 + 1 == 2 | 0 & 0", 1),
        ("CLOSE /\n\tClose", 1),
        ("Sum(2, 1.9)", 2),
        ("`净 利` + $市盈率", 7),
    ],
)
def test_precedence_and_spelling(text, value):
    assert values_of(text, market_of(**{"净 利": [3], "市盈率": [4]})).tolist() == [[value]]


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("close / dealy(close, 5)", "dealy", 'Did you mean "delay"'),
        ("rank(clse)", "clse", 'Did you mean "close"'),
        ("1 + delay(close, -1)", "delay", "reads the future"),
        ("Ref($close, 1 - 2)", "Ref", "reads the future"),
        ("rank(close, 5)", "rank", "ts_rank"),
        ("Rank($close)", "Rank", "CSRank"),
        ("Max($close, $x)", "Max", "Greater"),
        ("Mean($close, 0)", "Mean", "from 1 to 10,000"),
        ("mean(close, 1e9)", "mean", "from 1 to 10,000"),
        ("quantile(close, 5, 80)", "quantile", "from 0 to 1"),
        ("(close + 1))", ")", "never opened"),
        ("(close + 1", "", "formula ends"),
        ("", "", "formula ends"),
        ("close close", "close", "an operator"),
        ("close = 1", "=", "=="),
        ("0 < close < 1", "<", "chained"),
        ("close * (1 / 0)", "/", "no finite number"),
        ("$$roe", "$$roe", "one \\$"),
        ("sector + 1", "sector", "group_rank"),
        ("close / vwap", "vwap", "amount and volume"),
        ("__import__('os').system('x')", "'", "stands where"),
        ("close.__class__", "close.__class__", "no column"),
    ],
)
def test_an_error_points_at_its_place(text, marked, words):
    with pytest.raises(InputError, match=words) as caught:
        plugfolio.compute(awkward(0), {"idea": text})
    message, shown, mark = str(caught.value).split("\n")
    assert 'formula "idea"' in message
    assert shown[mark.index("^") : len(mark)] == marked


@pytest.mark.parametrize(
    "text",
    [
        "x + " * 10**6 + "x",
        "(" * 4000 + "x" + ")" * 4000,
        "-" * 9000 + "x",
        "x" + "+x" * 4000,
        "x" + "^x" * 4000,
        "abs(" * 101 + "x" + ")" * 101,
        "adv999999999",
        "9 ^ 9 ^ 9 ^ 9",
    ],
    ids=lambda text: text[:9],
)
def test_a_formula_past_a_limit_is_refused_at_once(text):
    began = time.process_time()
    with pytest.raises(InputError) as caught:
        Formula(text)
    assert time.process_time() - began < 0.5
    assert len(str(caught.value)) < 500


def test_a_formula_at_the_limits_works():
    market = market_of(x=[1, 2])
    assert values_of("abs(" * 98 + "x" + ")" * 98, market).tolist() == [[1], [2]]
    assert values_of("Sum($x, 10000)" + " + $x" * 97, market).tolist() == [[98], [197]]


def random_formula(rng, qlib, depth):
    if depth == 0:
        return rng.choice(["$x", "$y", "$close"] if qlib else ["x", "y", "returns", "2"])
    table = operators.QLIB if qlib else operators.ALPHAS
    name = rng.choice([name for name in table if name.isidentifier()])
    numbers = {"share": [0.3], "span": [1.2], "group": ["sector"]}
    arguments = [
        str(rng.choice(numbers.get(argument, [2, 3, 5])))
        if argument in (*NUMBER_ARGUMENTS, "group")
        else random_formula(rng, qlib, rng.randrange(depth // 2, depth))
        for argument in rng.choice(table[name]).arguments
    ]
    return f"{name}({', '.join(arguments)})"


def random_formulas(seed, count):
    rng, found = random.Random(seed), {}
    while len(found) < count:
        text = random_formula(rng, rng.random() < 0.5, 4)
        try:
            found[text] = Formula(text)
        except InputError:
            continue  # Such as a division of two numbers by zero.
    return found


@pytest.mark.filterwarnings("error")
def test_mangled_text_gives_values_or_a_plain_error():
    rng, market, parsed = random.Random(0), awkward(0, days=8), 0
    pieces = [
        *"()+-*/^<>=!&|?:,.$`'\\ \n\0e0９é%[]",
        "**",
        "1e308",
        "-1",
        "nan",
        "rank(",
        "x",
        "adv",
    ]
    for text in random_formulas(1, 200):
        for _ in range(12):
            at = rng.randrange(len(text))
            mangled = text[:at] + rng.choice(pieces) + text[at + rng.randrange(3) :]
            try:
                values = values_of(mangled, market, label=rng.random() < 0.5)
            except InputError:
                continue
            parsed += 1
            assert values.shape == market.shape
            assert not np.isinf(values).any()
    assert 50 < parsed < 1200


def test_a_value_is_the_same_to_the_bit_on_just_its_own_history():
    market, rng, shortened = awkward(5, days=110), random.Random(0), 0
    for text, formula in random_formulas(2, 150).items():
        row = rng.randrange(60, 100)
        first, stop = formula.first_row(market, row), row + rng.randrange(1, 10)
        alive = np.flatnonzero(market.traded[first:stop].any(axis=0))
        part = formula(market.window(first, stop, alive))[row - first :]
        np.testing.assert_array_equal(part, formula(market)[row:stop, alive], err_msg=text)
        shortened += first > 0
    assert shortened > 100


def test_the_look_back_counts_a_symbols_own_bars():
    traded = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 0, 0], [1, 1, 0]], bool)
    assert [first_row(traded, 4, bars) for bars in (0, 1, 2, 9)] == [4, 1, 0, 0]
    assert first_row(traded[:, [0, 2]], 4, 2) == 2
    assert Formula("mean(delay(returns, 5), 20) + rank(close)").lookback == 25


def test_sharing_batches_blocks_and_threads_change_nothing(monkeypatch):
    market, formulas = awkward(6), random_formulas(3, 60)
    with np.errstate(over="ignore"):
        alone = [formula(market).astype(np.float32) for formula in formulas.values()]
    monkeypatch.setattr(layout, "_CELLS_AT_ONCE", 150)
    monkeypatch.setattr(evaluate, "_MOST_KEPT", 3)
    together = FormulaSet(formulas)(market)
    for (text, values), expected in zip(together.items(), alone, strict=True):
        expected[np.isinf(expected)] = NAN
        np.testing.assert_array_equal(values, expected, err_msg=text)
    np.testing.assert_array_equal(together[list(formulas)[7]], alone[7])


def test_a_shared_part_is_computed_once(monkeypatch):
    calls, moments = [], kernels.moments
    monkeypatch.setattr(kernels, "moments", lambda *given: calls.append(moments(*given)))
    texts = {f"f{n}": f"rank(STDDEV(x, 5) + {n}) * stddev( x,5.2 )" for n in range(40)}
    assert len(list(FormulaSet(texts)(awkward(0)).values())) == 40
    assert len(calls) == 1


def test_a_label_looks_ahead_by_rows_of_the_calendar():
    market = market_of(close=[1, 2, 4, NAN, 16, 64, 128])
    label = Formula("Ref($close, -2) / Ref($close, -1) - 1", label=True)
    assert label.lookahead == 2
    assert label(market)[:, 0] == pytest.approx([1, NAN, NAN, NAN, 1, NAN, NAN], nan_ok=True)
    rises = values_of("Delta($close, -1) < 0", market, label=True)
    assert np.isnan(rises[-1, 0])
    with pytest.raises(InputError, match="reads the future"):
        FormulaSet({"leak": label})


def test_prices_volume_and_vwap_are_adjusted_for_a_split():
    market = market_of(
        close=[10, 5], volume=[100, 200], amount=[1100, 900], total_shares=[1, 2], factor=[1, 2]
    )
    expected = {
        "close": [10, 10],
        "raw_close": [10, 5],
        "volume": [100, 100],
        "raw_volume": [100, 200],
        "vwap": [11, 9],
        "adv1": [1100, 900],
        "cap": [10, 10],
    }
    assert {name: values_of(name, market)[:, 0].tolist() for name in expected} == expected
    with pytest.raises(InputError, match="later splits"):
        values_of("vwap", market.with_columns({}, true_levels=False))


def test_features_are_named_by_set_by_name_and_by_formula():
    market = plugfolio.simulate(6, 80)
    panel = plugfolio.compute(
        market, ["kmid", "ROC5", "technical.rsi_20", "-close", {"a": "close", "b": "1"}, "ohlcv"]
    )
    assert panel.names[:7] == ("KMID", "ROC5", "rsi_20", "-close", "a", "b", "open_change")
    technical = plugfolio.compute(market, "technical")
    np.testing.assert_array_equal(
        panel.x[..., 2], technical.x[..., technical.names.index("rsi_20")]
    )
    for name, meant in {"KMD": "KMID", "tecnical": "technical"}.items():
        with pytest.raises(InputError, match=f'Did you mean "{meant}"'):
            plugfolio.compute(market, name)
    with pytest.raises(InputError, match=r'write "\$pe_ttm"'):
        plugfolio.compute(market, "pe_ttm")


PLUGIN = """
import numpy as np
import pandas as pd
import plugfolio

def ts_range(x, window):
    rolling = pd.DataFrame(x).rolling(window, min_periods=1)
    return rolling.max() - rolling.min()

def best(x):
    return x * 0 + np.nanmax(x, axis=1, keepdims=True)

@plugfolio.hookimpl
def register_operators(register):
    register("ts_range", plugfolio.Operator(ts_range, "time-series", ["x", "window"]))
    register("cube", plugfolio.Operator(lambda x: x**3))
    register("best", plugfolio.Operator(best, "cross-section"))
    register("peek", plugfolio.Operator(lambda x, n: x[::-1], "time-series", ["x", "window"]))
    register("short", plugfolio.Operator(lambda x: x[1:]))
    register("bare", np.sin)
"""


@pytest.fixture
def plugins(tmp_path):
    (tmp_path / "my_operators.py").write_text(PLUGIN)
    return tmp_path


def test_a_plugin_adds_operators_of_each_kind(plugins):
    market = awkward(1)
    texts = {
        "range": "TS_RANGE(x, 4)",
        "same": "ts_max(x, 4) - ts_min(x, 4)",
        "best": "best(cube(close))",
    }
    x = plugfolio.compute(market, texts, plugins=plugins).x
    np.testing.assert_array_equal(x[..., 0], x[..., 1])
    highest = market.frame("close").where(market.eligible).max(axis=1).to_numpy()[:, None] ** 3
    np.testing.assert_allclose(x[..., 2], np.where(market.eligible, highest, NAN), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("peek(close, 2)", plugfolio.LookAheadError, "idea"),
        ("short(close)", plugfolio.PluginError, "one value for each cell"),
        ("bare(close)", plugfolio.PluginError, "plugfolio.Operator"),
        ("ts_rnage(close, 2)", InputError, "ts_range"),
    ],
)
def test_a_plugins_operator_is_not_taken_on_trust(plugins, text, error, words):
    with pytest.raises(error, match=words):
        plugfolio.compute(plugfolio.simulate(5, 100), {"idea": text}, plugins=plugins)


def test_a_formula_survives_pickling():
    formula = Formula("Ref($close, -1)", label=True)
    copy = pickle.loads(pickle.dumps(formula))
    assert (copy, copy.root) == (formula, formula.root)
