"""Naming the scope that a call lacks, when the platform's refusal does not."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._base.errors import ApiError, reworded

SCOPE_MISSING = 99991672
_NO_PERMISSION = 230027


@contextmanager
def needing(*scopes: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code not in (SCOPE_MISSING, _NO_PERMISSION) or error.scopes:
            raise
        advice = f"check that the app has {' and '.join(scopes)}"
        raise reworded(error, f"{error}; {advice}", scopes) from None
