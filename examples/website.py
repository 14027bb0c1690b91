"""An imaginary shop: its pages, the links between them, and who visits."""

import socket
from typing import NamedTuple

ORIGIN = "https://www.example.com"


class Section(NamedTuple):
    """Pages of one kind. `entries` and the values of `links` are relative weights."""

    paths: list[str]
    entries: int
    links: dict[str, int]
    method: str = "GET"
    status: int = 200


_CATEGORIES = ["tents", "packs", "boots", "stoves", "jackets", "lamps", "maps", "ropes"]
_MODELS = ["alpine", "coastal", "desert", "forest", "glacier", "meadow", "ridge", "tundra"]
_PRODUCTS = [
    f"/products/{model}-{category}-{number}"
    for number in range(100, 4100, 100)
    for model in _MODELS
    for category in _CATEGORIES
]
_ARTICLES = [
    f"/blog/{verb}-{category}"
    for verb in ["choosing", "cleaning", "repairing", "storing"]
    for category in _CATEGORIES
]

SECTIONS = {
    "home": Section(["/"], 34, {"category": 50, "search": 22, "product": 14, "blog": 9, "help": 5}),
    "category": Section(
        [f"/shop/{category}" for category in _CATEGORIES],
        14,
        {"product": 66, "category": 18, "search": 8, "home": 7, "missing": 1},
    ),
    "search": Section(
        [f"/search?q={model}+{category}" for model in _MODELS for category in _CATEGORIES],
        2,
        {"product": 64, "search": 26, "category": 10},
    ),
    "product": Section(
        _PRODUCTS, 30, {"product": 44, "category": 24, "cart": 16, "search": 9, "home": 7}
    ),
    "cart": Section(["/cart"], 1, {"checkout": 45, "product": 35, "category": 20}),
    "checkout": Section(["/checkout"], 0, {"order": 65, "cart": 28, "help": 7}),
    "order": Section(["/checkout/confirm"], 0, {"home": 70, "help": 30}, "POST"),
    "blog": Section(_ARTICLES, 14, {"blog": 38, "product": 36, "home": 24, "missing": 2}),
    "help": Section(
        ["/help/delivery", "/help/returns", "/help/sizes", "/contact"],
        3,
        {"help": 35, "home": 45, "cart": 20},
    ),
    "missing": Section(
        ["/sale", "/shop/kayaks", "/blog/feed.xml"], 2, {"home": 70, "search": 30}, status=404
    ),
}

#: What a browser fetches after a page.
ASSETS = [
    "/static/site.css",
    "/static/app.js",
    "/api/basket",
    "/static/logo.svg",
    "/favicon.ico",
    *(f"/images/{number:04}.webp" for number in range(2000)),
]

#: Where visits come from, with weights. `None` is a typed address or a bookmark.
REFERRERS = {
    None: 38,
    "https://search.example.com/": 36,
    "https://social.example.com/": 11,
    "https://mail.example.com/": 6,
    "https://news.example.com/outdoors/best-tents": 5,
    "https://forum.example.com/t/what-to-pack/4182": 4,
}

_BLINK = "Mozilla/5.0 ({}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.0.0 {}Safari/537.36"
_WEBKIT = "Mozilla/5.0 ({}) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/{}.0 {}"
_GECKO = "Mozilla/5.0 ({0}; rv:{1}.0) Gecko/20100101 Firefox/{1}.0"
_WINDOWS, _MAC = "Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7"
_IPHONE = "iPhone; CPU iPhone OS 18_6 like Mac OS X"

#: User agents, with weights.
AGENTS = {
    **{_BLINK.format(_WINDOWS, 143 - age, ""): 16 >> age for age in range(4)},
    **{_BLINK.format("Linux; Android 10; K", 143 - age, "Mobile "): 16 >> age for age in range(4)},
    **{_BLINK.format(_MAC, 143 - age, ""): 4 >> age for age in range(2)},
    _WEBKIT.format(_IPHONE, 26, "Mobile/15E148 Safari/604.1"): 18,
    _WEBKIT.format(_MAC, 26, "Safari/605.1.15"): 6,
    _GECKO.format(_WINDOWS, 146): 4,
    _GECKO.format("X11; Linux x86_64", 146): 2,
    "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://search.example.com/bot)": 3,
    "curl/8.14.1": 1,
}

#: Two visitors in three have an IPv4 address, and the benchmarking range holds 2**17 of those.
MOST_VISITORS = 3 << 16


def address(visitor: int) -> str:
    """A different address for each visitor, from ranges that are reserved for examples."""
    group, member = divmod(visitor, 3)
    # Multiplying by an odd number permutes the values, so neighbours get unrelated addresses.
    if member < 2:
        host = (2 * group + member + 1) * 40_503 % (1 << 17)
        return f"198.{18 + (host >> 16)}.{host >> 8 & 255}.{host & 255}"
    host = (group + 1) * 0x9E3779B97F4A7C15F39CC061 % (1 << 96)
    return socket.inet_ntop(socket.AF_INET6, (0x20010DB8 << 96 | host).to_bytes(16))
