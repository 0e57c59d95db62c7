"""`cost-aware`: expected return less risk and costs, within limits."""
