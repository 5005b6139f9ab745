"""The teachers whose networks and losses are stable-baselines3's."""

import io
from contextlib import redirect_stderr, suppress

# stable-baselines3 imports the old gym if it is installed, as it is beside d3rlpy, and that prints a notice.
with redirect_stderr(io.StringIO()), suppress(ImportError):
    import gym  # noqa: F401
