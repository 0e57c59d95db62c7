from plugfolio.cache import Cache as Memory  # noqa: F401
