"""Pickles, read without running them."""

from typing import IO, Any

from rlkit_converters.reading.containers.pickles.files import explained
from rlkit_converters.reading.containers.pickles.objects import refuse_unbuilt
from rlkit_converters.reading.containers.pickles.plain import Simplifier
from rlkit_converters.reading.containers.pickles.unpickler import Loading


def load_one(stream: IO[bytes], trusted: bool) -> Any:
    """A pickle inside another container, as plain data."""
    loading = Loading(trusted)
    with explained():
        content = loading.load(stream)
    if loading.kept_objects:
        refuse_unbuilt(content)
    return Simplifier().plain(content) if loading.made_objects else content
