"""The sources that `plugfolio fetch` downloads from."""
