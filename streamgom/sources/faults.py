"""Tells a file that could not be reached from one whose content is bad."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamgom.errors import InputError


class ReadError(InputError):
    """The disk, the network or a permission failed. The same file may be readable later."""


@contextmanager
def naming_failures(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ReadError(f"{name}: {error.strerror or error}") from None


def is_io_fault(error: BaseException | None) -> bool:
    """A format's reader may have reworded the error, so its causes count too.

    pyarrow raises `OSError` for damaged content as well, but then with no error number.
    """
    while error is not None:
        if isinstance(error, ReadError) or (isinstance(error, OSError) and error.errno):
            return True
        error = error.__cause__ or error.__context__
    return False


def raise_io_fault(error: Exception) -> None:
    """For a caller that would otherwise pass the file over."""
    if is_io_fault(error):
        raise ReadError(str(error)) from None
