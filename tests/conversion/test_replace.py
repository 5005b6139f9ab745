"""`--replace` where two folders have files of the same names. Episodes are told apart by their lengths."""

import pytest

from rlkit_data import RlkitError, convert, load_dataset
from rlkit_data.conversion.inputs import Input
from rlkit_data.store.segment import Source
from tests.episodes import write_pickles


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pickles(tmp_path / "a", 3, length=3), write_pickles(tmp_path / "b", 2, length=4)


def add(*folders, recorded=True):
    """Unless `recorded`, without the folder, which the format does not require."""
    with pytest.MonkeyPatch.context() as patch:
        if not recorded:
            patch.setattr(Input, "source", lambda found, checksum, how, _: Source(found.name, checksum, how))
        for folder in folders:
            convert(folder, "d", workers=1)


def replace(folder, **options):
    report = convert(folder, "d", replace=True, workers=1, **options)
    lengths = load_dataset("d").episodes["length"].to_list()
    assert convert(folder, "d", replace=True, workers=1, **options).revision is None, "once is enough"
    return lengths, " ".join(report.warnings)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("moved", [True, False])
def test_other_options_replace_only_the_same_files(tmp_path, recorded, moved):
    add("a", "b", recorded=recorded)
    folder = (tmp_path / "b").rename(tmp_path / "moved") if moved else "b"
    lengths, warnings = replace(folder, time_limit=4)
    assert lengths == [3, 3, 3, 4, 4] and "Kept 2 files" in warnings
    assert load_dataset("d").episodes["truncated"].to_list() == [False] * 3 + [True] * 2


@pytest.mark.parametrize(("number", "lengths"), [(0, [3, 3, 3, 4, 5]), (2, [3, 3, 3, 4, 4, 5])])
def test_a_changed_or_new_file_replaces_only_its_own_folders(tmp_path, number, lengths):
    add("a", "b")
    write_pickles(tmp_path / "b", 1, first=number)
    assert replace("b")[0] == lengths


def test_a_folder_that_grows_into_anothers_names_leaves_those(tmp_path):
    add("a", write_pickles(tmp_path / "c", 1, first=7))
    write_pickles(tmp_path / "c", 1, length=6)
    assert replace("c")[0] == [3, 3, 3, 5, 6]


@pytest.mark.parametrize("recorded", [True, False])
def test_the_only_folder_is_renewed_even_after_a_move(tmp_path, recorded):
    add("a", recorded=recorded)
    moved = (tmp_path / "a").rename(tmp_path / "moved")
    assert replace(write_pickles(moved, 1))[0] == [3, 3, 5]
    assert replace(write_pickles(moved, 1, first=1, length=6))[0] == [3, 5, 6]


def test_taking_the_place_of_another_folder_is_said():
    add("a")
    lengths, warnings = replace("b")
    assert lengths == [3, 4, 4] and "Replaced 2 files from another folder" in warnings


@pytest.mark.parametrize(("recorded", "folder", "number"), [(True, "c", 0), (False, "b", 0), (False, "b", 2)])
def test_it_is_refused_where_it_could_mean_either_folder(tmp_path, recorded, folder, number):
    add("a", "b", recorded=recorded)
    with pytest.raises(RlkitError, match="cannot tell which"):
        replace(write_pickles(tmp_path / folder, 1, first=number))
    assert load_dataset("d").revision == 2


def test_no_path_of_this_machine_is_stored(tmp_path):
    add(tmp_path / "a")
    assert not any(tmp_path.name.encode() in file.read_bytes() for file in (tmp_path / "d").rglob("*.json"))
