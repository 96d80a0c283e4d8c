"""The ``lark-trio`` command."""
