"""Stores without an atomic create: real FTP, SFTP and web servers on loopback, and odd drivers."""

import asyncio
import logging
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import asyncssh
import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from rlkit_data import compact, gc, load_dataset, verify
from rlkit_data.errors import DatasetNotFoundError, StorageError
from rlkit_data.store.storage import claims, open_storage, remote
from tests.episodes import assert_same, make_episode, write, write_in_a_race


@pytest.fixture
def ftp(tmp_path):
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    users = DummyAuthorizer()
    users.add_user("user", "secret", str(tmp_path), perm="elradfmw")
    server = FTPServer(("127.0.0.1", 0), type("Handler", (FTPHandler,), {"authorizer": users}), IOLoop())
    stopped = threading.Event()

    def serve():
        while not stopped.is_set():
            server.ioloop.loop(0.05, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    yield f"ftp://user:secret@127.0.0.1:{server.address[1]}", {}
    stopped.set()
    thread.join()


@pytest.fixture
def sftp(tmp_path):
    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == "secret"

    async def listen():
        key = asyncssh.generate_private_key("ssh-ed25519")
        files = partial(asyncssh.SFTPServer, chroot=bytes(tmp_path))
        return await asyncssh.create_server(
            Server, "127.0.0.1", 0, server_host_keys=[key], sftp_factory=files
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield f"sftp://user:secret@127.0.0.1:{server.get_port()}", {"allow_agent": False, "look_for_keys": False}
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


@pytest.fixture(params=["ftp", "sftp"])
def server(request, cache):
    """The URL of `tmp_path`, and the client's options."""
    return request.getfixturevalue(request.param)


def test_racing_writers_all_land_and_upkeep_spares_a_neighbour(server, tmp_path, monkeypatch):
    url, options = f"{server[0]}/run[1]", {"storage_options": server[1]}
    write(tmp_path / "run1", [make_episode()])
    write_in_a_race(url, 3, **options)
    assert sorted(load_dataset(url, **options).episodes["seed"]) == [0, 1, 2]
    open_storage(url, server[1]).write("segments/0123456789ab-01234567/zarr.json", b"{}")
    assert compact(url, **options) == 4 and len(gc(url, keep=1, **options).segments) == 3
    monkeypatch.setattr(remote, "WRITER_LIFETIME", -remote.WRITER_LIFETIME)
    assert gc(url, **options).segments == ["0123456789ab-01234567"]
    assert len(list(tmp_path.glob("run[[]1]/*/*"))) == 2, "one manifest and one segment"
    assert not verify(tmp_path / "run[1]").damage and not verify(tmp_path / "run1").damage


def test_a_killed_writers_claim_holds_up_the_next_only_until_it_lapses(ftp, tmp_path, monkeypatch):
    url = f"{ftp[0]}/d"
    write(tmp_path / "d", [make_episode()])
    (tmp_path / f"d/revisions/000002.json.{'0' * 16}.{int(time.time())}.claim").write_text("half a manif")
    monkeypatch.setattr(claims, "PATIENCE_SECONDS", 0)
    with pytest.raises(StorageError, match="another writer is committing"):
        write(url, [make_episode(1)])
    assert len(list(tmp_path.glob("d/segments/*"))) == len(load_dataset(url)) == 1
    monkeypatch.setattr(remote, "RENAMED_CLAIM_SECONDS", 0)
    assert write(url, [make_episode(1)]).revision == 2 and not list(tmp_path.glob("d/revisions/*.claim"))


def test_a_cache_in_the_url_hides_no_rival(tmp_path, cache):
    url = f"simplecache::memory://{tmp_path}"
    write_in_a_race(url, 3)
    assert sorted(load_dataset(url).episodes["seed"]) == [0, 1, 2]


@pytest.fixture
def web(tmp_path, cache):
    seen = SimpleNamespace(paths=[], refusal=None)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *details):
            seen.paths.append(self.path)

        def log_error(self, *details):
            pass

        def list_directory(self, path):
            return self.send_error(seen.refusal) if seen.refusal else super().list_directory(path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def test_a_web_server_that_ignores_ranges_is_asked_once_for_each_file(web, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PAGE_BYTES", 1 << 18)
    episode = make_episode(length=300, shape=(2000,))
    write(tmp_path / "d", [episode])
    assert_same(load_dataset(f"{web[0]}/d")[0]["states"], episode["states"])
    assert sum("/states/" in path for path in web[1].paths) == 1


@pytest.mark.parametrize("status", [403, 404])
def test_a_web_server_without_listings_serves_a_named_revision(web, tmp_path, status):
    write(tmp_path / "d", [make_episode()])
    web[1].refusal = status
    with pytest.raises(DatasetNotFoundError, match="does not list the folder"):
        load_dataset(f"{web[0]}/d")
    assert_same(load_dataset(f"{web[0]}/d", 1)[0]["states"], make_episode()["states"])


class Quirky(MemoryFileSystem):
    """As in adlfs, `find` gives a list for a file. As in a bulk delete, a refusal raises nothing."""

    protocol = "quirky"
    protected = "nothing"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("quirky://"))

    def find(self, path, **options):
        return [path] if self.isfile(path) else super().find(path, **options)

    def rm_file(self, path):
        if self.protected not in path:
            super().rm_file(path)


def test_gc_reports_as_freed_only_what_is_gone(tmp_path, cache, monkeypatch):
    fsspec.register_implementation("quirky", Quirky, clobber=True)
    url = f"quirky://{tmp_path}"
    for seed in range(2):
        write(url, [make_episode(seed)])
    compact(url)
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="still there"):
        patch.setattr(Quirky, "protected", "000001.json")
        gc(url, keep=1)
    assert verify(url).revisions == 3 and not verify(url).damage
    before = Quirky().du(url)
    assert gc(url, keep=1).bytes == before - Quirky().du(url) > 0
