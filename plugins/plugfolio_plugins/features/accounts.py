"""What vendors call each accounting figure, and how to work one out from the others."""

from collections.abc import Callable

import numpy as np

import plugfolio

# In order of preference, in lower case and without punctuation. A figure's own name also counts.
# They cover Tushare, baostock, Wind, JoinQuant, Sharadar, Yahoo and StockPup.
SPELLINGS = {
    "pe": "pettm peratio trailingpe pricetoearnings 市盈率ttm 市盈率",
    "pb": "pblf pbmrq pbratio pricetobook 市净率",
    "ps": "psttm psratio pricetosales 市销率ttm 市销率",
    "pcf": "pcfncfttm pcfratio 市现率ttm 市现率",
    "pocf": "pcfocfttm",
    "dividend_yield": "dvttm dvratio divyield dividendyield2 股息率",
    "market_value": "marketcap totalmv",
    "float_value": "circmv circulatingmarketcap",
    "price": "rawclose",
    "total_shares": "totalshare",
    "float_shares": "liqashare floatshare",
    "log_market_value": "vallnmv",
    "eps": "epsttm epsdiluted epsbasic basiceps trailingeps 每股收益",
    "book_per_share": "bps bvps bookvalueofequitypershare bookvaluepershare 每股净资产",
    "dividend_per_share": "dps",
    "revenue": "totalrevenue operatingrevenue sales 营业收入",
    "profit": "netprofit netincome nincome netinc earnings 净利润",
    "recurring_profit": "profitdedt adjustedprofit 扣非净利润",
    "gross_profit": "gp 毛利",
    "operating_cash": """cashfromoperatingactivities operatingcashflow netoperatecashflow
        ncashflowact ncfo""",
    "assets": "totalassets 总资产",
    "liabilities": "totalliabilities totalliab totalliability 总负债",
    "equity": "shareholdersequity stockholdersequity totalequity totalownerequities 净资产",
    "long_term_debt": "totalnoncurrentliability totalncl debtnc",
    "roe": "roettm2 roettm roeavg returnonequity 净资产收益率",
    "roa": "roattm2 roattm returnonassets 总资产收益率",
    "gross_margin": "gpmargin grossprofitmargin grossmargins 毛利率",
    "net_margin": "npmargin netprofitmargin profitmargins 净利率",
    "asset_turnover": "assetsturn assetturnratio 总资产周转率",
    "cash_to_profit": "cfotonp ocftoprofit",
    "inventory_turnover": "invturn invturnratio 存货周转率",
    "receivables_turnover": "arturn nrturnratio 应收账款周转率",
    "revenue_growth": "yoyor oryoy increvenueyearonyear",
    "profit_growth": "yoyprofit yoyni netprofityoy incnetprofityearonyear earningsgrowth",
    "operating_cash_growth": "yoyocf ocfyoy",
    "roe_growth": "yoyroe roeyoy",
    "assets_to_equity": "assettoequity assetstoeqt equitymultiplier 权益乘数",
    "debt_to_assets": "liabilitytoasset 资产负债率",
    "cash_ratio": "现金比率",
    "quick_ratio": "速动比率",
    "current_ratio": "流动比率",
}

Derivation = tuple[Callable[..., plugfolio.Floats], *tuple[str, ...]]


def _per(above: plugfolio.Floats, below: plugfolio.Floats) -> plugfolio.Floats:
    """A ratio, which means nothing over a negative base: a loss over negative equity is no gain."""
    return np.where(below > 0, above / below, np.nan)


def _inverse(multiple: plugfolio.Floats) -> plugfolio.Floats:
    """A yield keeps its order through zero earnings, where the multiple jumps."""
    return 1 / multiple


# Tried in order when no column has the figure itself.
RECIPES: dict[str, list[Derivation]] = {
    "market_value": [(np.multiply, "total_shares", "price"), (np.multiply, "equity", "pb")],
    "float_value": [(np.multiply, "float_shares", "price")],
    "log_market_value": [(np.log, "market_value")],
    "log_float_value": [(np.log, "float_value")],
    "earnings_yield": [(_inverse, "pe"), (_per, "eps", "price"), (_per, "profit", "market_value")],
    "recurring_earnings_yield": [(_per, "recurring_profit", "market_value")],
    "book_yield": [
        (_inverse, "pb"),
        (_per, "equity", "market_value"),
        (_per, "book_per_share", "price"),
    ],
    "sales_yield": [(_inverse, "ps"), (_per, "revenue", "market_value")],
    "cash_flow_yield": [(_inverse, "pcf")],
    "operating_cash_yield": [(_inverse, "pocf"), (_per, "operating_cash", "market_value")],
    "dividend_to_book": [(_per, "dividend_per_share", "book_per_share")],
    "dividend_yield": [(np.multiply, "dividend_to_book", "book_yield")],
    "growth_over_pe": [(np.multiply, "profit_growth", "earnings_yield")],
    "roe": [(_per, "profit", "equity")],
    "roa": [(_per, "profit", "assets")],
    "gross_margin": [(_per, "gross_profit", "revenue")],
    "net_margin": [(_per, "profit", "revenue")],
    "asset_turnover": [(_per, "revenue", "assets")],
    "cash_to_profit": [(_per, "operating_cash", "profit")],
    "assets_to_equity": [(_per, "assets", "equity")],
    "long_term_debt_to_equity": [(_per, "long_term_debt", "equity")],
    "debt_to_assets": [(_per, "liabilities", "assets")],
    "market_leverage": [(_per, "long_term_debt", "market_value")],
}
