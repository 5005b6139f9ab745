"""The formats, and the marks by which `convert` knows an export."""

TARGETS = {
    "parquet": "tables of steps and episodes; converts back unchanged",
    "minari": "a Minari dataset folder, in HDF5",
    "d3rlpy": "a file for ReplayBuffer.load",
    "d4rl": "one flat HDF5 file",
    "pickle": "a list of dicts, one for each episode; converts back unchanged",
}
"""Each is a module here, with `write(dataset, path)`, which returns what the target could not hold."""

MARK = "rlkit_data"
"""The key under which an export keeps what only `convert` needs."""
EXPORT_VERSION = 1
REPEATED = "final_observation_repeated"
"""The attribute of a Minari episode whose last observation is only a copy of the one before."""
