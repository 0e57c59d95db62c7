"""The pluggy host: hooks, and the registry of names. It imports no numerical library."""
