"""Runs a script on its own feeds and broker, to the floats that backtrader gives, but faster."""
