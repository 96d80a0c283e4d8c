"""A click that neither a wait nor a handler has taken. On a question, it gets a toast."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from .._api import card_notes
from .._base.errors import InboxError
from .._base.json import dump
from .._wire.envelope import Envelope
from .shared import Shared


def _toast(english: str, chinese: str, japanese: str) -> bytes:
    """The platform shows each user their language."""
    languages = {"en_us": english, "zh_cn": chinese, "ja_jp": japanese}
    return dump({"toast": {"type": "info", "content": english, "i18n": languages}}).encode()


NOT_YOURS = _toast(
    "This is for somebody else to answer.", "这需要由其他人处理。", "これは他の人への質問です。"
)
TOO_LATE = _toast("This question is no longer open.", "此问题已结束。", "この質問は終了しました。")


async def note_question(shared: Shared, cards: Iterable[str]) -> None:
    """So that a click can be told that it is late, long after the run has ended."""
    with suppress(InboxError):
        await card_notes.add(shared.context.transport.values, cards, is_question=True)


async def toast_for(shared: Shared, click: Envelope) -> bytes:
    if shared.waits.is_for_another(click):
        return NOT_YOURS
    with suppress(InboxError):
        notes = await card_notes.read(shared.context.transport.values, click.card_id)
        return TOO_LATE if notes.get("is_question") else b""
    return b""
