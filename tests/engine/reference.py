"""Plain Python that shares no code with the engine: a top-k ledger, and an exchange's audit."""

from collections import defaultdict
from decimal import ROUND_HALF_UP, Decimal
from math import copysign, floor, isnan
from statistics import mean

import pytest


def limit_price(reference, move):
    exact = Decimal(f"{reference:.2f}") * (1 + Decimal(move))
    return float(exact.quantize(Decimal("0.01"), ROUND_HALF_UP))


class PlainLedger:
    """Top-k under plain rules, or under Shanghai's as they stood in early 2015."""

    def __init__(self, market, scores, k, every, cn, cash, settle_after):
        self.market, self.scores, self.k, self.every, self.cn = market, scores, k, every, cn
        self.cash, self.settle_after, self.lot = cash, settle_after, 100 if cn else 1
        self.shares, self.orders, self.volumes = defaultdict(float), {}, defaultdict(list)
        self.close, self.factor, self.idle = {}, {}, defaultdict(int)
        self.equity, self.fills, self.suspended = [], [], {}
        for day in range(len(market)):
            self.trade(day)

    def cell(self, name, day, stock):
        return float(self.market.array(name)[day, stock])

    def lots(self, shares):
        return floor(shares / self.lot + 1e-7) * self.lot

    def fee(self, shares, price):
        value = abs(shares) * price
        if not self.cn:
            return value * 0.0003
        return max(5, value * 0.0003) + abs(shares) * 0.0003 + (value * 0.001 if shares < 0 else 0)

    def trade(self, day):
        stocks = range(len(self.market.symbols))
        trading = [stock for stock in stocks if self.market.traded[day, stock]]
        for stock in trading:
            factor = self.cell("factor", day, stock)
            if (ratio := factor / self.factor.get(stock, factor)) != 1:
                self.shares[stock] *= ratio
                self.close[stock] /= ratio
                if stock in self.orders:
                    self.orders[stock] = self.round(stock, self.orders[stock] * ratio)
            self.factor[stock] = factor
        for stock in list(self.suspended):
            if stock in trading and stock in self.suspended:
                units, paid = self.suspended.pop(stock)
                self.shares[stock], self.cash = units * self.factor[stock], self.cash - paid
                if self.cash < 0:
                    self.orders[stock] = -self.shares[stock]
        for stock in sorted(self.orders, key=lambda stock: self.orders[stock] > 0):
            if stock in trading and self.orders[stock]:
                self.execute(day, stock)
        for stock in stocks:
            self.idle[stock] = 0 if stock in trading else self.idle[stock] + 1
            if stock in trading:
                self.close[stock] = self.cell("raw_close", day, stock)
                self.volumes[stock] += [v for v in [self.cell("volume", day, stock)] if v]
            if self.cell("delisted", day, stock) or self.idle[stock] >= self.settle_after:
                shares = self.shares.pop(stock, 0)
                self.cash += (paid := shares * self.close.get(stock, 0))
                if shares and not self.cell("delisted", day, stock):
                    self.suspended[stock] = shares / self.factor[stock], paid
                self.orders.pop(stock, None)
        held = {stock: shares for stock, shares in self.shares.items() if shares}
        self.equity.append(self.cash + sum(held[stock] * self.close[stock] for stock in held))
        if day % self.every == 0:
            self.decide(day, held, trading)

    def round(self, stock, shares):
        if shares < 0 and self.shares[stock] + shares < 1:
            return -self.shares[stock]
        return copysign(self.lots(abs(shares)), shares)

    def decide(self, day, held, trading):
        score = {stock: s for stock, s in enumerate(self.scores[day]) if not isnan(s)}
        stuck = [stock for stock in held if stock not in trading]
        picks = sorted(score, key=lambda stock: -score[stock])[: max(self.k - len(stuck), 0)]
        money = self.equity[-1] - sum(held[stock] * self.close[stock] for stock in stuck)
        self.orders = {stock: -held[stock] for stock in held if stock not in picks}
        for stock in picks:
            wanted = self.lots(money / len(picks) / self.close[stock])
            self.orders[stock] = self.round(stock, wanted - self.shares[stock])

    def execute(self, day, stock):
        asked, opening = self.orders[stock], self.cell("raw_open", day, stock)
        side = 1 if asked > 0 else -1
        slip = opening * 0.0005
        if self.cn:
            room = side * (limit_price(self.close[stock], f"{side / 10}") - opening)
            if room < 0.005:
                return
            slip = min(slip, room - 0.01)
        price, size = opening + side * slip, abs(asked)
        if self.volumes[stock] and size > (cap := 0.25 * mean(self.volumes[stock][-20:])):
            size = self.lots(cap)
        rest = asked - side * size
        while side > 0 and size and size * price + self.fee(size, price) > self.cash:
            size, rest = size - self.lot, 0
        self.shares[stock] += side * size
        self.orders[stock] = self.round(stock, rest)
        if size:
            self.cash -= side * size * price + self.fee(side * size, price)
            self.fills.append((day, self.market.symbols[stock], round(side * size, 6)))


def check_against_exchange(bars, result, lots):
    """Audit a result's orders against the raw A-share file, and rebuild its equity from them."""
    bars = bars.sort_values(["symbol", "date"])
    usual = bars.groupby("symbol").volume.transform(lambda v: v.shift().rolling(20, 1).mean())
    done = result.orders[result.orders.shares != 0]
    done = done.merge(bars.assign(usual=usual), "left", on=["date", "symbol"])
    assert (done.volume > 0).all()
    assert done.price.between(done.low * 0.9994, done.high * 1.0006).all()
    assert (done.shares.abs() <= 0.25 * done.usual + 1e-6).all()
    value = done.shares.abs() * done.price
    assert (done.fee >= (value * 0.0003).clip(lower=5) + value * 0.001 * (done.shares < 0)).all()

    closes, factors = (
        bars.pivot(index="date", columns="symbol", values=name).ffill()
        for name in ("close", "adj_factor")
    )
    by_day = {day: list(rows.itertuples()) for day, rows in done.groupby("date")}
    cash, units = result.equity.iloc[0], defaultdict(float)
    for day, equity in result.equity.items():
        bought = defaultdict(float)
        for fill in by_day.get(day, []):
            band = "0.05" if fill.is_st else "0.1"
            held = units[fill.symbol] * fill.adj_factor
            if fill.shares > 0:
                assert max(fill.open, fill.price) < limit_price(fill.pre_close, band)
                bought[fill.symbol] += fill.shares
            else:
                assert fill.price > limit_price(fill.pre_close, f"-{band}")
                assert -fill.shares <= held - bought[fill.symbol] + 1e-4
            assert not lots or fill.shares % 100 == 0 or abs(held + fill.shares) < 1e-4
            units[fill.symbol] += fill.shares / fill.adj_factor
            cash -= fill.shares * fill.price + fill.fee
            assert cash > -0.005
        adjusted = (closes.loc[day] * factors.loc[day]).to_dict()
        worth = sum(count * adjusted[symbol] for symbol, count in units.items())
        assert equity == pytest.approx(cash + worth, abs=0.005, rel=0)
