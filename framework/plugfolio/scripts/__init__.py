"""Whole backtrader scripts and single backtests, with their reports."""
