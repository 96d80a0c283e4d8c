"""The store in Redis or Valkey. Its logic is in ``lua/``, its keys in ``docs/formats.rst``."""
