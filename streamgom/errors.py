"""Failures that are not bugs. Each message gives the place, the cause and the fix."""


class StreamgomError(Exception):
    """The base of every expected failure. The command line exits with `exit_code`."""

    exit_code = 1


class ConfigError(StreamgomError):
    """A flag, argument or config key is wrong."""

    exit_code = 2


class InputError(StreamgomError):
    """The input is missing, unreadable or ambiguous."""

    exit_code = 3


class StateError(StreamgomError):
    """What is already stored (results, checkpoints, offsets) does not fit this run."""

    exit_code = 4


class UnavailableError(StreamgomError):
    """A server or disk cannot take the request now. The same request may succeed later."""

    exit_code = 5


class InputWarning(UserWarning):
    """Part of the input could not be used, or was read on an assumption."""
