"""From file to report, touching every dependency. `make floors` runs this on the oldest."""

from pathlib import Path

import pandas as pd
import pytest

import plugfolio
from plugfolio.cli.samples import copy_sample_prices

MODELS = """
data = "prices.csv.gz"
start = 2021-01-04
[statistics]
random_portfolios = 20
[formulas]
reversal = "-(close / delay(close, 5) - 1)"
[models.lasso]
forecaster = { use = "sklearn.linear_model:Lasso", alpha = 0.0001 }
features = ["reversal"]
strategy = { use = "optimised", method = "minimum-variance", every = "quarter" }
[models.trees]
universe = "network-clusters"
forecaster = "boosted-trees"
"""


def test_the_sample_prices_give_a_report_that_opens_again(cli):
    copy_sample_prices(Path("prices.csv.gz"))
    Path("study.toml").write_text(MODELS)

    finished = cli("run", "study.toml", "--out", "out")

    assert finished.status == 0, finished.err
    result = plugfolio.Result.load("out")
    assert list(result.metrics.index) == ["lasso", "trees", "buy-and-hold"]
    assert result.metrics["sharpe"].notna().all()
    assert "--out DIR" in cli("run", "--help").out


@pytest.mark.parametrize("file", ["wind_600519.SH.xlsx", "yahoo_2022_BHP.csv"])
def test_a_vendors_file_loads(real_data, file):
    manifest = pd.read_csv(real_data / "vendor-files/manifest.csv", index_col="file")
    market = plugfolio.load(real_data / "vendor-files" / file)
    assert len(market) == manifest.loc[file, "rows_with_price"]


def test_trees_on_the_csi_300(real_data):
    folder = real_data / "cn"
    market = plugfolio.load(folder / "daily.parquet", membership=folder / "membership.csv")
    study = plugfolio.Study(market, start="2019-01-02", statistics={"random_portfolios": 0})
    assert study.add("trees", "boosted-trees").run().metrics.loc["trees", "rank_ic"] > 0.05
