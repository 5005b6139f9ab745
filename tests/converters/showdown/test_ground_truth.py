"""Against the simulator's own requests and choices, and against real logs."""

import csv
import subprocess

import numpy as np
import pytest

from benchmarks.battles.accuracy import score_folder
from rlkit_converters.showdown import BattleIterator, BattleRecord, choose_codec, to_episode
from tests.running import ROOT


@pytest.mark.parametrize("format", ["gen9randombattle", "gen9randomdoublesbattle", "gen9vgc2025regi"])
def test_simulated_battles_give_the_simulators_decisions_and_masks(simulated, format):
    counts = score_folder(simulated / format)
    assert counts["recovered"] == counts["legal"] == counts["replay found"] == counts["decisions"] > 900
    assert (counts["equal"], counts["numbered"]) == (counts["exact requests"], counts["decisions"])
    assert counts["replay right"] == counts["replay known"] > counts["decisions"] / 2


def test_real_logs_convert_with_the_right_winner_and_every_logged_choice(shared, full):
    with (shared / "battles" / "real" / "SOURCES.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    logged = 0
    for row in rows:
        battle = BattleRecord.from_file(shared / "battles" / "real" / row["file"])
        assert (battle.winner or "none", battle.header.format) == (row["winner_side"], row["format"])
        codec = choose_codec(battle)
        for side in ("p1", "p2"):
            assert np.isfinite(to_episode(battle, side, full)["states"]).all()
            if side in battle.choices:
                decisions = list(BattleIterator(battle, side))
                assert [decision.choice for decision in decisions] == battle.choices[side]
                assert all(codec.mask(d.request)[codec.encode(d.choice, d.request)] for d in decisions)
                assert not any("amended" in decision.request for decision in decisions)
                logged += len(decisions)
    assert logged == 752


def test_the_committed_dex_is_what_its_script_writes(simulator, tmp_path):
    subprocess.run(["node", ROOT / "scripts/build_dex.js", tmp_path], check=True)
    for name in ("dex.json", "dex.LICENSE"):
        assert (tmp_path / name).read_bytes() == (
            ROOT / "converters/rlkit_converters/showdown" / name
        ).read_bytes()
