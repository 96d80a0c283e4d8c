"""The store in a SQLite file. ``docs/formats.rst`` describes its tables."""
