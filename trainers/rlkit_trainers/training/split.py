"""Which episodes a run learns from, and which it is judged on."""

from rlkit_data import Dataset
from rlkit_data.errors import UnsuitableError
from rlkit_trainers.algorithm import Algorithm
from rlkit_trainers.networks.actions import check_actions
from rlkit_trainers.runs.run import Run


def split_episodes(
    dataset: Dataset, share: float, seed: int, group_by: str | None
) -> tuple[Dataset, Dataset]:
    group_by = group_by or dataset.schema.hints.get("split_by")
    grouped = group_by in dataset.episodes.columns
    if share == 0 or (dataset.episodes[str(group_by)].n_unique() if grouped else len(dataset)) < 2:
        return dataset, dataset
    train, valid = dataset.split(1 - share, share, seed=seed, group_by=group_by if grouped else None)
    return train, valid


def held_out(run: Run, algorithm: Algorithm, dataset: Dataset) -> tuple[Dataset, str]:
    """The episodes to judge a run on, and what they are: "all" of `dataset`, unless the run learnt from it.

    Then they are its "validation" episodes, or if it held none out, its "training" episodes.
    """
    check_actions(algorithm.schema.action_space, dataset.url, dataset.schema.action_space)
    if len(dataset) == 0:
        raise UnsuitableError(f"{dataset.url} has no episodes to judge {run.path} on. Widen the view.")
    if dataset.checksum != (run.description["dataset"] or {}).get("checksum"):
        return dataset, "all"
    train, valid = split_episodes(
        dataset, algorithm.config.validation, run.description["seed"], algorithm.group_by
    )
    return valid, "training" if train is valid else "validation"
