"""The layers are contracts in pyproject.toml. They do not see a cycle inside one layer, and this does."""

from graphlib import TopologicalSorter

import grimp

PACKAGES = ("rlkit_schemas", "rlkit_data", "rlkit_converters", "rlkit_trainers")


def test_no_modules_import_each_other_in_a_circle_even_for_types():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100  # A CycleError names the modules.
