"""backtrader on top of the core: feed, broker and loop."""
