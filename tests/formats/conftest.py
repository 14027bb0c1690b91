from itertools import count

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes or a list of lines to a file whose name tells nothing."""
    numbers = count()

    def save(content, name=None):
        if isinstance(content, list):
            content = "".join(f"{line}\n" for line in content)
        path = tmp_path / (name or f"file{next(numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
