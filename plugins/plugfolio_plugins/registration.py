"""Names the built-in methods. Targets are strings, so that listing them imports nothing."""

from __future__ import annotations

import plugfolio

_FEATURES = {
    "ohlcv": ("features.ohlcv:Ohlcv", "The last bar's prices and volume, free of scale"),
    "technical": ("features.technical:Technical", "Returns, volatility, volume and oscillators"),
    "alpha158": ("features.alpha158:Alpha158", "Qlib's 158 features of price and volume"),
    "alpha101": ("features.alpha101:Alpha101", "The 101 formulaic alphas"),
    "fundamental": ("features.fundamental:Fundamental", "Value, quality, growth and leverage"),
    "sector": ("features.sector:Sector", "One 0/1 column for each sector"),
    "cluster": ("networks.feature:ClusterLabels", "One 0/1 column for each network cluster"),
}
_UNIVERSE_FILTERS = {
    "liquidity": ("liquidity:Liquidity", "Drops ST, newly listed, halted and thin stocks"),
    "network-clusters": ("networks.universe:NetworkClusters", "Picks by place in a network"),
}
_REDUCERS = {
    "svd": ("lowrank:SVD", "Low-rank and residual features by singular values"),
    "fa": ("lowrank:FA", "The same by factor analysis"),
    "pcr": ("lowrank:PCR", "The same by principal component regression"),
    "pca": ("pca:PCA", "Principal components of the standardised features"),
    "mad-clip": ("preprocessing:MadClip", "Clips each date's outliers"),
    "fill": ("preprocessing:FillGaps", "Fills gaps from the past, then with the date's median"),
    "neutralise": ("preprocessing:Neutralise", "Takes out each date's effect of size or sector"),
    "select-factors": ("factor_selection:SelectFactors", "Keeps strong features that differ"),
    "z-score": ("preprocessing:ZScore", "Standardises each date across symbols"),
    "lle": ("lle_pca_rf:Lle", "Locally linear embedding of the continuous features"),
    "rf": ("lle_pca_rf:Rf", "Keeps the features that a random forest ranks highest"),
    "lle-pca": ("lle_pca_rf:LlePca", "LLE of the continuous features, PCA of the categories"),
    "pca-rf": ("lle_pca_rf:PcaRf", "PCA of all features, then the forest"),
    "lle-rf": ("lle_pca_rf:LleRf", "LLE, then the forest"),
    "lle-pca-rf": ("lle_pca_rf:LlePcaRf", "LLE and PCA, then the forest"),
}
_FORECASTERS = {
    "arima": ("arima:Arima", "ARIMA of each symbol's price, by exact likelihood"),
    "grnn": ("grnn.network:Network", "General regression neural network"),
    "sliding-cart": ("sliding_cart:SlidingCart", "Follows a leading stock when a tree agrees"),
    "ridge": ("ridge:Ridge", "Ridge regression"),
    "boosted-trees": ("boosted_trees:BoostedTrees", "Gradient-boosted trees on ranked returns"),
    "ensemble": ("ensemble:Ensemble", "Blends several models, weighted by their past skill"),
    "factor": ("factor:Factor", "A formula or a feature, traded as it is"),
    "momentum": ("baselines:Momentum", "The recent return"),
    "training-mean": ("baselines:TrainingMean", "Each symbol's mean return in the training window"),
    "no-change": ("baselines:NoChange", "Forecasts a return of zero"),
}
_NETWORKS = {
    "lstm": ("recurrent:Lstm", "Long short-term memory network"),
    "rnn": ("recurrent:Rnn", "Plain recurrent network"),
}
# Each is named for the client library that it needs.
_SOURCES = {
    "yfinance": ("sources.yahoo:Yahoo", "Daily prices from Yahoo Finance"),
    "baostock": ("sources.a_shares:Baostock", "Daily prices of Chinese A-shares"),
}


def _register_all(
    register: plugfolio.Register, table: dict[str, tuple[str, str]], requires: tuple[str, ...] = ()
) -> None:
    for name, (target, summary) in table.items():
        register(name, f"plugfolio_plugins.{target}", summary=summary, requires=requires)


@plugfolio.hookimpl
def register_features(register: plugfolio.Register) -> None:
    _register_all(register, _FEATURES)


@plugfolio.hookimpl
def register_universe_filters(register: plugfolio.Register) -> None:
    _register_all(register, _UNIVERSE_FILTERS)


@plugfolio.hookimpl
def register_reducers(register: plugfolio.Register) -> None:
    _register_all(register, _REDUCERS)


@plugfolio.hookimpl
def register_forecasters(register: plugfolio.Register) -> None:
    _register_all(register, _FORECASTERS)
    _register_all(register, _NETWORKS, requires=("torch",))


@plugfolio.hookimpl
def register_sources(register: plugfolio.Register) -> None:
    for client, source in _SOURCES.items():
        _register_all(register, {client: source}, requires=(client,))
