import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import LocalCluster

from rlkit_data import convert, gc, load_dataset, verify
from rlkit_data.conversion import tasks
from tests.episodes import assert_same_episodes, teacher_episode, write_pickles
from tests.running import cli, wait_until


@pytest.fixture
def cluster(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_what_a_local_run_gives(cluster, tmp_path, monkeypatch):
    source, output = write_pickles(tmp_path / "in", 60, teacher_episode), tmp_path / "cluster"
    (source / "episode_000030.pt").write_bytes(b"\x80\x04cut")
    expected = convert(source, tmp_path / "local", workers=1)
    monkeypatch.setattr(tasks, "_WORTH_A_PROCESS", (1 << 30, 2))
    with ThreadPoolExecutor() as executor:
        run = executor.submit(
            cli, "convert", source, "-o", output, "--scheduler", cluster.scheduler_address, status=3
        )
        wait_until(lambda: len(list(output.glob("segments/*/index.json"))) >= 10 or run.done())
        victim = psutil.Process(next(iter(cluster.workers.values())).pid)
        assert not run.done()
        victim.kill()
        assert expected.rejected[0].reason in run.result().stderr
    assert load_dataset(output).revision == 1
    assert_same_episodes(load_dataset(output), load_dataset(tmp_path / "local"))
    assert not verify(output).damage and gc(output).segments == []


def test_a_scheduler_that_does_not_answer_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("rlkit_data.conversion.engines._CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        flags = "--scheduler", f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        result = cli("convert", write_pickles(tmp_path / "in", 1), "-o", tmp_path / "d", *flags, status=1)
    assert "No Dask scheduler answers" in result.stderr and not (tmp_path / "d").exists()
