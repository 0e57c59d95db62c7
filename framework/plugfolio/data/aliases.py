"""What vendors call each column, and the units that a header can state."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# For each role, its headers without case, spaces or punctuation. An earlier one beats a later one.
_ALIASES = {
    "date": """date tradedate tradingdate tradingday tradeday trddt tradedt dlycaldt datadate
        pricedate datetime dates dt dtyyyymmdd yyyymmdd asof asofdate opentime timestamp tradetime
        gmttime localtime timeutc day time ts unix datum fecha data 日期 交易日期 交易日 交易时间
        时间 日付 날짜 일자 traddt datpre windowstart tsevent snappedat timekey tarih tanggal
        дата""",
    "time": "time tradetime hhmmss uhrzeit 时间",
    "symbol": """symbol tscode concode ticker tickersymbol stockcode securitycode seccode stkcd
        sinfowindcode windcode thscode orderbookid permno securitiescode tckrsymb tradingsymbol
        codneg mnemonic code instrument instrumentid secid securityid ric tic sym stock asset
        security symbols tickers stockid assetid localcode sccode pair isin 股票代码 证券代码
        成分券代码 成份券代码 品种代码 代码 證券代號 股票代號 コード 종목코드 銘柄コード 股票代碼
        티커""",
    "name": """name stockname securityname secname codename companyname company displayname stknme
        名称 股票名称 证券名称 证券简称 股票简称 简称""",
    "open": """open openprice openingprice opening pxopen priceopen opnprc openprc dlyopen sdqopen
        prcod rawopen eröffnung erster ouverture apertura abertura 开盘 开盘价 今开 開盤價 始値 시가
        opnpric startprice preabe otwarcie açılış открытие 開盤""",
    "high": """high highprice highestprice highest pxhigh pricehigh hiprc askhi dlyhigh sdqhigh
        prchd rawhigh max hoch máximo máxima 最高 最高价 最高價 高値 고가 hghpric maxprice premax
        plushaut höchst massimo najwyzszy yüksek максимум""",
    "low": """low lowprice lowestprice lowest pxlow pricelow loprc bidlo dlylow sdqlow prcld rawlow
        min tief mínimo mínima 最低 最低价 最低價 安値 저가 lwpric minprice premin plusbas tiefst
        minimo najnizszy düşük минимум""",
    "close": """close closeprice closingprice closing closelast pxlast pxclose priceclose clsprc
        dlyclose sdqclose prccd prc rawclose 收盘 收盘价 今收 收盤價 終値 종가 schluss schlusskurs
        clôture cierre fechamento clspric endprice preult chiusura zamkniecie kapanış закрытие 收盤
        last lastprice price stockprice shareprice settle nav zuletzt dernier último 最新价 单位净值
        latest ultimo letzter""",
    "volume": """volume vol pxvolume tradevolume tradedvolume totalvolume turnovervol sharestraded
        noofshares totaltradedquantity tottrdqty dnshrtrd dlyvol sdqvolume cshtrd realvolume
        numberofshares ttltrdqnty ttltradgvol quatot stück stücke stuecke tickvol tickvolume volumen
        成交量 成交数量 成交股数 总手 成交股數 出来高 거래량 wolumen volumi hacim объем 売買高""",
    "amount": """amount money amt totalturnover turnovervalue tradedvalue valuetraded dollarvolume
        tottrdval dnvaltrd sdqamount quotevolume quoteassetvolume 成交额 成交金额 金额 成交金額
        ttltrfval voltot tradingmoney 売買代金 거래대금""",
    "adj_close": """adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice
        adjustedclosingprice adjustedprice adjprice adjusted adjprcwd sdqadjclose closehfq hfqclose
        closeqfq qfqclose 后复权收盘价 收盘价后复权 后复权价 复权收盘价 前复权收盘价 收盘价前复权
        前复权价 收盘价hfq 收盘价qfq adjustmentclose 調整後終値 終値調整値 수정종가""",
    "adj_open": "adjopen adjustedopen openadj sdqadjopen openhfq openqfq adjustmentopen",
    "adj_high": "adjhigh adjustedhigh highadj sdqadjhigh highhfq highqfq adjustmenthigh",
    "adj_low": "adjlow adjustedlow lowadj sdqadjlow lowhfq lowqfq adjustmentlow",
    "adj_volume": "adjvolume adjustedvolume volumeadj adjustmentvolume",
    "adj_factor": """adjfactor adjustfactor adjustmentfactor backadjustfactor sdqadjfactor
        accumadjfactor hfqfactor 复权因子 后复权因子""",
    "adj_divisor": "cfacpr ajexdi",
    "pre_close": """preclose prevclose previousclose precloseprice sdqpreclose 前收盘 前收盘价 前收
        昨收 昨收价 昨收盘""",
    "split": "split splitratio splitfactor splitcoefficient",
    "dividend": "dividend exdividend divcash dividendamount",
    "suspended": """suspended issuspended paused ispaused halted suspendflag 停牌 是否停牌 suspend
        halt ishalted""",
    "trading": """tradestatus tradingstatus sdqtradestatus isopen 交易状态 istrading tradable
        tradeable""",
    "status": "status state 状态",
    "is_st": "isst st 是否st",
    "limit_up": "limitup uplimit highlimit upperlimit sdqlimit 涨停价",
    "limit_down": "limitdown downlimit lowlimit lowerlimit sdqstopping 跌停价",
    "total_shares": "totalshares sharesoutstanding outstandingshares 总股本",
    "float_shares": "floatshares floatingshares 流通股本",
    "market_cap": "marketcap mktcap marketcapitalization curmktcap 总市值",
    "turnover": "turnoverrate turnoverratio turn turnover 换手率",
    "sector": """sector gicssector sectorname industry industryname gicsindustry board concept 行业
        所属行业 行业名称 申万一级行业 一级行业 板块 概念""",
    "start_date": """startdate start from fromdate datefrom indate dateadded added entrydate joined
        begin begindate effectivedate validfrom optin 纳入日期 调入日期 计入日期 开始日期 起始日期
        生效日期""",
    "end_date": """enddate end to todate dateto thru until outdate dateremoved removed exitdate left
        validto optout 剔除日期 调出日期 结束日期 终止日期""",
    "member": "member ismember inindex included",
    "weight": "weight weights indexweight iweight wgt 权重",
    "action": "action event change type 调整方向",
    "delisted": "delistdate delistingdate delisteddate delisted dlstdt 退市日期 终止上市日期",
    "published": """published fanndate anndate pubdate publishdate publisheddate publicationdate
        announcedate announcementdate filingdate fillingdate filed datekey rdq releasedate
        reporteddate availabledate 公告日期 实际公告日期 发布日期 披露日期""",
    "period": """periodend periodenddate periodending quarterend fiscaldateending fiscalperiodend
        fiscalquarterend yearend statdate enddate reportperiod accper calendardate datadate
        reportdate period fiscalperiod quarter fiscalquarter 报告期 报告日期 截止日期 会计期间""",
    "year": "year fiscalyear 年度",
    "score": "score signal prediction pred forecast alpha 得分 预测值",
    "shares": "shares quantity qty position units holding 持仓数量 股票余额 证券数量 持股数 数量",
    "cash": "cash 现金 可用资金",
}
ALIASES = {role: tuple(headers.split()) for role, headers in _ALIASES.items()}
BAR_ROLES = ("open", "high", "low", "close", "adj_close", "volume")
# These are tickers too, so they count only as a set, in a narrow table, small or in a bar's order.
_LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_MOST_LETTERED_COLUMNS = 12

_RANKED: dict[str, list[tuple[str, int]]] = {}
for _role, _headers in ALIASES.items():
    for _rank, _header in enumerate(_headers):
        _RANKED.setdefault(_header, []).append((_role, _rank))

_BRACKETS = re.compile(r"[(\[].*?[)\]]")
_FILLER = re.compile(
    r"(?i)(?<=close )(adjusted )?close price adjusted for .*"
    r"|(?<=^volume )(?!usd|eur|gbp|jpy|krw)(?-i:[A-Z]{3,4})$"
    r"|\b(daily|day|eod|bar|stock|share|security|market|trade|trading|traded|total|price|px"
    r"|official|unadjusted|unadj|raw)\b"
    r"|(?<!volume )(?<!vol )\b(usd|eur|gbp|cny|jpy|hkd|aud|cad|inr)\b"
    r"|^当?日(?!期)|(?<=[\u4e00-\u9fff]) ?[a-z][a-z ]*$"
)
_RANKS_BEHIND = 15
_BY_CORE_WORD = (*BAR_ROLES, "date")
_UNITS = {
    r"百万|million|\bmn?\b": 1e6,
    r"(?<!百)万": 1e4,
    r"亿": 1e8,
    r"千|thousand|\b000s?\b|\bk\b": 1e3,
    r"billion|\bbn\b": 1e9,
    r"手|\blots?\b": 100.0,
    r"股|元|shares": 1.0,
}


@lru_cache(maxsize=16_384)
def plain(header: str) -> str:
    """`header` without case, spaces, punctuation or a number before it, as in "4. close"."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"^\s*\d\w?\.\s|[\W_]", "", folded)


@lru_cache(maxsize=16_384)
def meanings(header: str) -> tuple[tuple[str, int], ...]:
    """Each role that `header` can have, with its rank among that role's aliases."""
    without_unit = _BRACKETS.sub("", unicodedata.normalize("NFKC", header))
    if exact := _RANKED.get(plain(header)) or _RANKED.get(plain(without_unit)):
        return tuple(exact)
    # "Daily Close USD" is a close too, ranked behind the plain names but ahead of "last".
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", without_unit)
    core = _RANKED.get(plain(_FILLER.sub("", words)), ())
    return tuple((role, rank + _RANKS_BEHIND) for role, rank in core if role in _BY_CORE_WORD)


@lru_cache(maxsize=16_384)
def is_bar_field(header: str) -> bool:
    return any(role in BAR_ROLES for role, _ in meanings(header))


def assign(headers: Iterable[str]) -> dict[str, str]:
    """The best of `headers` for each role that any of them can have."""
    return dict(_assigned(tuple(headers)))


# The files of a folder share their headers.
@lru_cache(maxsize=64)
def _assigned(names: tuple[str, ...]) -> dict[str, str]:
    claims = [(rank, role, header) for header in names for role, rank in meanings(header)]
    roles: dict[str, str] = {}
    for _, role, header in sorted(claims, key=lambda claim: claim[0]):
        roles.setdefault(role, header)
    lettered = {_LETTERS[name.lower()]: name for name in names if name.lower() in _LETTERS}
    if lettered.keys() >= {"open", "high", "low", "close"} and len(names) <= _MOST_LETTERED_COLUMNS:
        in_bar_order = "OHL" in "".join(name for name in names if name != "C")
        return lettered | roles if in_bar_order or lettered["close"] == "c" else roles
    return roles


@lru_cache(maxsize=1024)
def stated_unit(header: str) -> float | None:
    """What a header such as "成交量(手)" says to multiply by; None if it does not say."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    words = "手" if folded == "总手" else " ".join(_BRACKETS.findall(folded))
    unit = None
    for pattern, multiple in _UNITS.items():
        if re.search(pattern, words):
            unit = multiple * (unit or 1)
    return unit
