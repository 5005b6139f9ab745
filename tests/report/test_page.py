"""The report as a reader meets it, in headless Chromium."""

import re

import numpy as np

from rlkit_data import DatasetWriter, convert, load_dataset
from rlkit_schemas import Discrete, FieldSpec, Schema
from rlkit_schemas.named import bomberman
from tests.converters.showdown import logs
from tests.episodes import make_episode, teacher_episode, write
from tests.running import wait_until

MARKUP = '</script><img src=x onerror="document.title=1"><b>$title</b><!--'


def test_totals_histograms_findings_and_a_table_that_sorts(show, tmp_path):
    returns = [5.0, -20.5, 100.0, 9.0]
    with DatasetWriter(tmp_path / "walks") as writer:
        for number, total in enumerate(returns):
            episode = make_episode(number, 1 + number, number > 0, actions=np.full(1 + number, number % 2))
            episode["rewards"] = np.append(np.zeros(number), total)
            episode["states"][0, 0] = np.nan if number == 3 else number
            writer.add(episode, {"level": f"level {[10, 9, 2, 1][number]}"} if number else {})
    page = show(tmp_path / "walks")
    assert page.texts("#facts strong")[:3] == ["4", "10", "23.38"]
    assert "3 terminated, 1 truncated" in page.texts("#facts p")
    assert page.texts(".rows span") == ["0", "40.0%", "1", "60.0%"]
    assert page.find("#histograms figure:nth-child(2) i").size["height"] > 90
    assert page.texts(".finding.error p")[0] == "error: non-finite-statein 1 episode: 3"
    assert page.texts("#fields td")[:2] == ["states", "float32 [T, 3]"]

    def order_after_clicking(column):
        page.find(f"#episodes th:nth-child({column})").click()
        return "".join(page.texts("#episodes td:first-child"))

    assert page.texts("#episodes th") == ["episode", "length", "return", "end", "level"]
    assert [order_after_clicking(column) for column in (3, 3, 5, 5)] == ["1032", "2301", "3210", "1230"]
    page.find("#filter").send_keys("TRUNC")
    assert page.texts("#episodes td") == ["0", "1", "5", "truncated", ""]
    page.find(".finding button").click()
    assert page.texts("#position") == ["step 0 of 4"]


def test_the_player_steps_through_vectors_with_action_reward_and_mask(show, tmp_path):
    episode = {
        "states": {"x": [[1.5, 7], [2.5, 7], [3.5, 7], [4.5, 7]], "token": [3, 4, 5, 6]},
        "actions": [2, -1, 0],
        "teacher_actions": [1, -1, 0],
        "action_known": [True, False, True],
        "action_masks": [[False, True, True]] * 3,
        "rewards": [0.25, 0.0, -1.0],
    }
    names = Schema(
        {"states/x": FieldSpec("float64", (2,), feature_names=("height", "mass"))}, Discrete(3, names="abc")
    )
    page = show(write(tmp_path / "data", [episode], schema=names))
    assert page.decision() == {"action": "c", "teacher": "b", "reward": "0.25", "mask": "2 of 3 legal"}
    assert (page.texts("#options .illegal"), page.texts("#options .taken")) == (["a"], ["c"])
    assert sorted(page.texts("#panels figcaption")) == [" 3 to 63", "height 1.5 to 4.51.5", "mass 7 to 77"]
    page.find("#next").click()
    assert page.decision()["action"] == "hidden by the log" and "2.5" in page.texts("#panels b")
    page.find("#next").send_keys("\ue014")  # the right arrow
    assert (page.decision()["action"], page.texts("#rewards b")) == ("a (illegal)", ["-1", "-0.75"])
    page.find("#play").click()
    wait_until(lambda: page.texts("#position, #play") == ["Play", "final state"])
    assert page.decision() == {"end": "truncated"} and "4.5" in page.texts("#panels b")


def test_grid_channels_are_pictures_the_right_way_round(show, tmp_path):
    episode = teacher_episode(length=3)
    episode["states"][:] = 0
    episode["states"][[0, 1, 2], 6, [1, 2, 3], 9] = 1  # The agent walks to the right.
    page = show(write(tmp_path / "data", [episode], schema=bomberman()))
    assert page.texts(".channels figcaption")[6] == "agent"
    empty = page.pixel(0, 0, 0)
    for step in range(3):
        for canvas in (0, 7):
            assert [page.pixel(canvas, x, 9) != empty for x in (1, 2, 3)] == [x == step for x in range(3)]
        page.find("#next").click()


def test_images_keep_their_colours(show, tmp_path):
    states = np.random.default_rng(0).integers(256, size=(2, 30, 20, 3), dtype=np.uint8)
    page = show(write(tmp_path / "data", [{"states": states, "actions": [[0.5, 1], [0.25, 2]]}]))
    page.find("#next").click()
    assert page.pixel(0, 19, 4) == states[1, 4, 19].tolist() and page.decision()["action"] == "0.25  2"
    assert page.texts("#histograms h3")[2].startswith("actions[0]")


def test_battles_are_told_in_words(show, tmp_path):
    convert(logs.save(tmp_path / "battle.log.json", logs.vgc()), tmp_path / "data", workers=1)
    page = show(tmp_path / "data", play=[0])
    assert "Turn 0: team preview" in page.texts("pre")[0] and page.decision()["action"].startswith("bring ")
    page.find("#next").click()
    assert re.search(r"▶ Gyarados +█+ 100%\n +Tackle / Earthquake", page.texts("pre")[0])
    assert page.decision()["action"] == "Tackle at Pikachu + Tackle at Garchomp"
    assert page.texts("#options .quiet") == ["and 138 more"]


def test_markup_stays_text(show, tmp_path):
    states = FieldSpec("float32", (3,), feature_names=(MARKUP, "b", "c"))
    schema = Schema({"states": states}, Discrete(4, names=[MARKUP[:30], "b", "c", "d"]), name=MARKUP)
    path = tmp_path / "<img src=x>&amp;"
    with DatasetWriter(path, schema) as writer:
        writer.add(make_episode(**{"<u>field": np.ones(5)}), {"source": MARKUP, "<u>key": "\udcff\u2028"})
    page = show(load_dataset(path))
    assert page.texts("img, u, body > b, td b, dd b") == [] and page.texts("title, h1") == [path.name] * 2
    assert page.texts("#episodes td")[4:] == [MARKUP, "\\udcff\u2028"] and MARKUP in page.texts(
        "#metadata dd"
    )
    assert "<u>field" in page.texts("#fields td") and MARKUP[:30] in page.texts(".rows span")
