"""`rlkit-data view`, without a browser."""

import json
import re
import signal
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlencode

import psutil

from rlkit_data.report import server as server_module
from tests.episodes import make_episode, write
from tests.running import COMMAND, cli, interruptible


def get(port, path, host=None, **parameters):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", f"{path}?{urlencode(parameters)}", headers={"Host": host} if host else {})
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def test_the_command_listens_on_loopback_until_it_is_interrupted(tmp_path):
    write(tmp_path / "data", [make_episode()])
    with subprocess.Popen(
        [*COMMAND, "view", tmp_path / "data"], stdout=subprocess.PIPE, text=True, preexec_fn=interruptible
    ) as process:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
            assert [tuple(one.laddr) for one in psutil.Process(process.pid).net_connections()] == [
                ("127.0.0.1", port)
            ]
            assert '"findings":[' in get(port, "/")[1]
            assert "--port" in cli("view", tmp_path / "data", "--port", port, status=1).stderr
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_large_dataset_is_checked_only_on_request(tmp_path, monkeypatch):
    pages = []
    monkeypatch.setattr(server_module, "_QUICK_EPISODES", 1)
    monkeypatch.setattr(server_module.Server, "serve_forever", lambda server: pages.append(server.page))
    write(tmp_path / "data", [make_episode()] * 2)
    assert "--check" in cli("view", tmp_path / "data").stderr
    assert cli("view", tmp_path / "data", "--check").stderr == ""
    assert '"findings":null' in pages[0] and "duplicate-episode" in pages[1]


def test_bad_requests_are_refused_and_the_server_goes_on(serve, tmp_path):
    port = serve(write(tmp_path / "data", [make_episode(n, 3 + n) for n in range(3)])[1:]).server_port
    assert get(port, "/", host="example.org")[0] == get(port, "/", host="localhost.example.org")[0] == 403
    assert get(port, "/../data/manifest.json")[0] == 404
    assert get(port, "/episode", episode=2) == (400, "There is no episode 2: they run from 0 to 1.")
    assert get(port, "/episode")[0] == get(port, "/clip", episode=0, track=-1, start=0)[0] == 400
    for query in (
        "{",
        "[" * 5000,
        "[[],99,false]",
        '[[[1,"<","a",false]],0,false]',
        '[[[1,"?",1,false]],0,false]',
    ):
        assert get(port, "/rows", query=query, start=0, count=5)[0] == 400, query
    assert json.loads(get(port, "/episode", host="localhost:1234", episode=1)[1])["length"] == 5


def test_a_damaged_file_is_named(serve, tmp_path):
    server = serve(write(tmp_path / "data", [make_episode(n, game_states=[{"n": n}] * 5) for n in range(2)]))
    for file in (tmp_path / "data").rglob("game_states/c.*"):
        file.write_bytes(bytes(file.stat().st_size))
    status, text = get(server.server_port, "/clip", episode=1, track=2, start=0)
    assert status == 500 and "game_states" in text and "checksum" in text
