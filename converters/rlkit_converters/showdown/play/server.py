"""A private Showdown server on loopback, run by node from the `pokemon-showdown` package."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import IO

from rlkit_data.errors import RlkitError

_INSTALL = (
    "Install node, and run here: npm install --ignore-scripts --omit=optional pokemon-showdown@0.11.11. "
    "If it is installed elsewhere, put that node_modules folder on NODE_PATH."
)
_READY = "ready"  # What config.js prints.
_LAST_LINES = 15


@dataclass(frozen=True)
class Server:
    """A running server. Clients need no password."""

    port: int
    output: IO[str]

    @property
    def url(self) -> str:
        return f"ws://127.0.0.1:{self.port}/showdown/websocket"

    def logs(self) -> Iterator[str]:
        """The server log of each battle as it ends, in JSON, for as long as the server runs."""
        return (line for line in self.output if line.startswith('{"'))


@contextmanager
def local_server(seed: int = 0) -> Iterator[Server]:
    """A server for the length of the block. `seed` decides the random teams and the dice."""
    package, port = _find_package(), _free_port()
    with tempfile.TemporaryDirectory(prefix="showdown-") as folder:
        _make_home(Path(folder), package)
        libraries = os.pathsep.join(map(str, (package / "node_modules", package.parent)))
        with subprocess.Popen(
            [
                *("node", "--preserve-symlinks", "--preserve-symlinks-main", "pokemon-showdown"),
                *("start", "--skip-build", "--no-security", str(port)),
            ],
            cwd=folder,
            env=os.environ | {"NODE_PATH": libraries, "PORT": str(port), "SEED": str(seed)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ) as process:
            try:
                assert process.stdout is not None
                _await_start(process.stdout, package)
                yield Server(port, process.stdout)
            finally:
                process.kill()


def _find_package() -> Path:
    if shutil.which("node") is None:
        raise RlkitError(f"Playing battles needs node, which is not on PATH. {_INSTALL}")
    script = "require.resolve('pokemon-showdown/package.json')"
    found = subprocess.run(["node", "--print", script], capture_output=True, encoding="utf-8")
    if found.returncode:
        raise RlkitError(f"Playing battles needs pokemon-showdown, which node cannot find. {_INSTALL}")
    return Path(found.stdout.strip()).parent


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _make_home(home: Path, package: Path) -> None:
    """The server reads its config and writes beside its code, so it runs from links to the package."""
    for name in ("pokemon-showdown", "package.json", "dist", "data", "server", "translations"):
        (home / name).symlink_to(package / name)
    for name in ("config/chat-plugins", "databases", "logs"):
        (home / name).mkdir(parents=True)
    (home / "config/config.js").write_bytes(files(__package__).joinpath("config.js").read_bytes())


def _await_start(output: IO[str], package: Path) -> None:
    lines = []
    for line in output:
        if line.strip() == _READY:
            return
        lines.append(line)
    raise RlkitError(f"The server in {package} did not start. {_INSTALL}\n{''.join(lines[-_LAST_LINES:])}")
