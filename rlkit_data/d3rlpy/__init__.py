"""The bridge to d3rlpy: a dataset in the place of its replay buffer."""

import io
from contextlib import redirect_stderr, redirect_stdout

from rlkit_data.errors import require

with (
    redirect_stdout(io.StringIO()),
    redirect_stderr(io.StringIO()),
):  # It loads gym, which prints an obituary.
    require("d3rlpy", "d3rlpy")
