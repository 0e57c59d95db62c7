"""The account and the exchange's rules. Nothing here imports backtrader."""
