"""Running the command and other programs as a user would."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from rlkit_data.cli import main

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "rlkit_data"]


def cli(*arguments, status=0, input=None):
    """Run the command in this process. An unexpected exception fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def python(*arguments, **options):
    """Standard output of a new interpreter, which must succeed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def torchrun(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    return python("-m", "torch.distributed.run", *launch, *arguments, env=os.environ | loopback)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def interruptible():
    """A `preexec_fn`. Started from a background job, a child would otherwise ignore Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
