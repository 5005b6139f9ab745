"""How long the tests marked `soak` search: briefly and seeded, or at length under `make soak`."""

from hypothesis import settings


def effort(quick, long):
    return quick if settings.default.derandomize else long
