"""The files that the manual's examples take for granted."""

import shutil

from rlkit_data import convert
from tests.episodes import teacher_episode, write_pickles
from tests.running import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGE_INPUTS = {}
"""By a page's file name, a function that adds what only that page needs to a folder."""


def prepare(page, folder):
    write_pickles(folder / "teacher", 12, teacher_episode)
    shutil.copytree(ROOT / "examples", folder / "examples")
    convert(folder / "teacher", folder / "teacher.rlkit", time_limit=400)
    if page.name in PAGE_INPUTS:
        PAGE_INPUTS[page.name](folder)
