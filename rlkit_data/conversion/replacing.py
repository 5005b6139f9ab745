"""Which stored files `--replace` drops. It takes the narrowest meaning that it can have, or refuses."""

from collections import Counter
from collections.abc import Set

from rlkit_data.errors import RlkitError
from rlkit_data.store.segment import Source


def namesakes(stored: Set[Source], run: Set[Source]) -> set[Source]:
    """The stored files that have the name of one in this run, and the content of none."""
    names, files = {source.path for source in run}, {source.file for source in run}
    return {source for source in stored if source.path in names and source.file not in files}


def replaced(stored: Set[Source], run: Set[Source], url: str) -> set[Source]:
    """The stored files whose place the files of this run take, be they converted now or skipped.

    Always: the same file read with other options, and an earlier version from the same folder. A namesake
    from elsewhere is an earlier version from before a move, or another folder's file.
    """
    files, folders = {source.file for source in run}, {source.folder for source in run}
    again = {source for source in stored if source.file in files}
    others = namesakes(stored, run)
    own = (again - run) | {source for source in others if source.folder in folders}
    foreign = others - own
    versions = Counter(source.path for source in stored)
    is_known = any(source.folder in folders for source in stored)
    if all(versions[source.path] == 1 for source in foreign):
        # No name is there twice. A folder that has added before replaces only what it held before a move.
        former = {source.folder for source in again}
        return own | {source for source in foreign if not is_known or source.folder in former}
    if own or not run <= stored:
        # Folders stand side by side, and this one has something new.
        settled = {source.path for source in own | again}
        unclear = [s for s in foreign if s.path not in settled and not (is_known and s.folder)]
        gone = own
    elif any(source.replacing for source in again):
        return set()  # The same command again changes nothing.
    else:
        # These files were added beside their namesakes, and nothing else is left to replace.
        unclear = [source for source in foreign if versions[source.path] > 2]
        gone = foreign
    if unclear:
        raise RlkitError(
            f"{url} holds files of the same names from several folders, such as "
            f"{min(source.path for source in unclear)}, and --replace cannot tell which it should drop. "
            "Nothing was changed. Leave out --replace to add the new files, or convert into a new dataset."
        )
    return gone
