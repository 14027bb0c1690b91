"""Comparing names as people type them."""

import difflib
import re
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without what people vary freely: `User ID` and `user_id` are the same."""
    return re.sub(r"[\W_]+", "", name.casefold())


def nearest(name: str, known: Sequence[str]) -> str | None:
    by_plain = {plain(other.rpartition(".")[2]): other for other in known}
    by_plain |= {plain(other): other for other in known}
    close = difflib.get_close_matches(plain(name), by_plain, n=1)
    return by_plain[close[0]] if close else None
