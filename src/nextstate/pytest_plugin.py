"""The `nextstate_world` fixture. pytest loads this in every project, so it imports little until it is used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nextstate.serve.testing import LiveWorld


@pytest.fixture
def nextstate_world() -> Iterator[Callable[..., "LiveWorld"]]:
    """`nextstate_world("my-world", faults=[...])` starts an episode. A simulator failure fails the test."""
    from nextstate.serve.testing import live_world

    with ExitStack() as episodes:

        def start(*arguments: Any, **options: Any) -> "LiveWorld":
            return episodes.enter_context(live_world(*arguments, **options))

        yield start
