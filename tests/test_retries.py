import pytest

from streamgom.errors import StateError, UnavailableError
from streamgom.retries import Backoff


def failing(*errors):
    left = list(errors)

    def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


def test_pauses_double_up_to_the_longest():
    pauses, told = [], []
    attempt = failing(*map(UnavailableError, "abcd"))
    result = Backoff(1, 5).call(attempt, lambda e, s: told.append((str(e), s)), pauses.append)
    assert (result, pauses) == ("done", [1, 2, 4, 5])
    assert told == list(zip("abcd", pauses, strict=True))


def test_the_last_error_is_raised_as_it_is():
    with pytest.raises(UnavailableError, match="c"):
        Backoff(0, 0, retries=2).call(failing(*map(UnavailableError, "abcd")))


def test_an_error_that_cannot_pass_is_not_retried():
    with pytest.raises(StateError):
        Backoff(0, 0).call(failing(StateError()))


async def test_a_lambda_is_awaited_and_the_listener_can_give_up():
    async def call(attempt):
        return attempt()

    def give_up(error, seconds):
        raise KeyError from error

    once, again = failing(UnavailableError()), failing(UnavailableError())
    assert await Backoff(0, 0).acall(lambda: call(once)) == "done"
    with pytest.raises(KeyError):
        await Backoff(0, 0).acall(lambda: call(again), give_up)
