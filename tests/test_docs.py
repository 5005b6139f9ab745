"""The manual's Python examples run as they are written, and its links lead somewhere."""

import re

import pytest

from rlkit_data import convert
from tests.episodes import teacher_episode, write_pickles
from tests.running import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def teacher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    convert(write_pickles(tmp_path / "teacher", 12, teacher_episode), "teacher.rlkit")
    return tmp_path / "teacher.rlkit"


@pytest.mark.parametrize("page", ["README.md", "docs/datasets.md", "docs/loading.md"])
def test_examples_run(page, teacher):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert len(names["ds"]) == 12


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                anchor
            )


def test_the_cloning_example_trains_a_cnn(teacher):
    assert python("examples/behavior_cloning.py", teacher, "--epochs", 2).count("held-out accuracy") == 2
