import json

import pytest

from rlkit_data.errors import MissingExtraError, RlkitError
from rlkit_data.system.plugins import find_plugins, load_plugin


def test_a_built_in_name_cannot_be_taken():
    found = find_plugins("rlkit_data.converters", {"csv": "json:loads"})
    assert load_plugin(found["csv"]) is json.loads
    assert load_plugin(found["npz"]).__name__ == "rlkit_converters.npz"


def test_one_that_cannot_be_imported_is_named_with_the_fix():
    entry = find_plugins("none", {"mine": "absent_module"})["mine"]
    with pytest.raises(RlkitError, match=r"'mine' \(absent_module\).*Repair or uninstall"):
        load_plugin(entry)
    with pytest.raises(MissingExtraError, match=r"needs absent_module.*rlkit-data\[train\]"):
        load_plugin(entry, "train")
