"""A folder from `save_to_disk` of Hugging Face `datasets`, with a step or an episode in each row."""

from pathlib import Path

from rlkit_converters.arrow import read_parts
from rlkit_converters.reading import layouts
from rlkit_converters.reading.containers.files import read_json
from rlkit_converters.reading.records import Items
from rlkit_data.converter import ReadOptions
from rlkit_data.errors import FormatError

LAYOUTS = layouts.CHOICES


def sniff(path: Path) -> bool:
    return path.is_dir() and all((path / name).is_file() for name in ("state.json", "dataset_info.json"))


def read(path: Path, options: ReadOptions) -> Items:
    present = {file.name: file for file in path.iterdir() if file.is_file()}
    try:
        names = [str(entry["filename"]) for entry in read_json(path / "state.json")["_data_files"]]
    except (KeyError, TypeError):
        raise FormatError("state.json does not list the data files. Save the dataset again.") from None
    if absent := [name for name in names if name not in present]:
        raise FormatError(f"state.json lists {absent[0]}, which is not in the folder. Copy it again.")
    return read_parts(path, [present[name] for name in dict.fromkeys(names)], options)
