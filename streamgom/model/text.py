"""Users' text on its way to a terminal."""


def visible(text: str) -> str:
    """With control and direction characters spelt out, so that they cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
