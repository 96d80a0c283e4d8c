"""For an editable install whose entry point still names this module."""

pytest_plugins = ["pytest_lark_trio"]
