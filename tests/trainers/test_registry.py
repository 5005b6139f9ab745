import os

from tests.running import python

PLUGIN = """
from rlkit_trainers.errors import UnsuitableError
from rlkit_trainers.teachers.reinforce import Reinforce

class Mine(Reinforce):
    name = "mine"

ALGORITHM = Mine
"""
ENTRIES = """
[rlkit_trainers.algorithms]
mine = my_algorithm
bc = my_algorithm
"""
PROGRAM = """
import sys, rlkit_trainers
from rlkit_trainers import Config, registry

assert "mine" in registry.installed_algorithms() and "torch" not in sys.modules
assert registry.find_algorithm("mine") is registry.find_teacher("mine")
assert issubclass(registry.find_algorithm("mine"), rlkit_trainers.PolicyAlgorithm)
print(registry.find_algorithm("mine").__name__, registry.find_algorithm("bc").__name__)
"""


def test_another_package_adds_an_algorithm_but_takes_no_name_of_ours(tmp_path):
    (info := tmp_path / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRIES)
    (tmp_path / "my_algorithm.py").write_text(PLUGIN)
    assert python("-c", PROGRAM, env=os.environ | {"PYTHONPATH": str(tmp_path)}).split() == ["Mine", "BC"]
