"""Halves of characters in JSON, with the standard library as the referee."""

import itertools
import json

from lark_trio._base.json import load_object


def test_every_short_run_of_escapes():
    pieces = [r"\\", r"\ud83d", r"\uDE00", r"\u0041", "ud83d", r"\n"]
    for run in itertools.product(pieces, repeat=4):
        raw = '{"a": "' + "".join(run) + '"}'
        mended = json.loads(raw)["a"].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert load_object(raw) == {"a": mended}
