"""What the embedded platform refuses in a card."""

from __future__ import annotations

import json
import re

from .._base.json import Object, as_text
from ._chat import walk
from ._rules import require

CARD_BYTES = 30 * 1024


def check_card(card: Object, too_large: int) -> None:
    size = len(json.dumps(card, ensure_ascii=False, separators=(",", ":")).encode())
    require(size <= CARD_BYTES, too_large, "the card is over 30 KB")
    for node in walk(card):
        text = as_text(node.get("content")) if node["tag"] == "markdown" else ""
        text = re.sub(r"```.*?(```|$)", "", text, flags=re.DOTALL)
        tables = re.findall(r"^(?=.*- *\|)[ |:-]+$", text, re.MULTILINE)
        require(len(tables) <= 4, 230099, "ErrCode: 11310; too many tables")
        require(not re.search(r"!\[[^][]*\]\((?!img_)[^()]*\)", text), 230099, "bad image key")
