"""A private Showdown server on loopback, run by node from the `pokemon-showdown` package."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import IO
from urllib.request import getproxies, proxy_bypass

from poke_env import ServerConfiguration

from rlkit_data.errors import RlkitError

_INSTALL = (
    "Install node, and run here: npm install --ignore-scripts --omit=optional pokemon-showdown@0.11.11. "
    "If it is installed elsewhere, put that node_modules folder on NODE_PATH."
)
_READY = "ready"  # What config.js prints.
_LAST_LINES = 15

Listener = Callable[[str | None], object]


@contextmanager
def local_server(seed: int = 0, listener: Listener | None = None) -> Iterator[ServerConfiguration]:
    """A server for the length of the block, as poke-env's players want it named. They need no password.

    Args:
        seed: decides the random teams and the dice.
        listener: gets, in a thread, the server log of each battle that ends, and None once the server has.
    """
    package, port = _find_package(), _free_port()
    if getproxies().keys() - {"no"} and not proxy_bypass("127.0.0.1"):  # poke-env would go through the proxy.
        os.environ["no_proxy"] = f"127.0.0.1,{getproxies().get('no', '')}"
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
            assert process.stdout is not None
            relay = threading.Thread(
                target=_relay, args=(process.stdout, listener or (lambda log: None)), daemon=True
            )
            try:
                _await_start(process.stdout, package)
                relay.start()
                yield ServerConfiguration(
                    f"ws://127.0.0.1:{port}/showdown/websocket", f"http://127.0.0.1:{port}"
                )
            finally:
                process.kill()
                if relay.is_alive():
                    relay.join()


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


def _relay(output: IO[str], listener: Listener) -> None:
    for line in output:
        if line.startswith('{"'):
            listener(line)
    listener(None)
