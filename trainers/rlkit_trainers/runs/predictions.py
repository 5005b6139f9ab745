"""The picture of a world model's predictions beside the truth."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from rlkit_schemas import Discrete, Schema
from rlkit_trainers.envs.bomberman.drawing import draw
from rlkit_trainers.runs.curves import to_png

EXAMPLES = 4
MAX_FEATURES = 8


def draw_predictions(
    schema: Schema, states: np.ndarray, actions: np.ndarray, predicted: np.ndarray, truth: np.ndarray
) -> bytes:
    """A PNG from packed states: a few frames of a grid, or for a vector, each feature's change."""
    if states.ndim == 2:
        return to_png(_changes(schema, predicted - states, truth - states))
    count = min(EXAMPLES, len(states))
    figure = Figure(figsize=(2.6 * count + 0.4, 8.2), layout="constrained")
    rows = {"state": states, "predicted next state": predicted, "true next state": truth}
    panels = figure.subplots(len(rows), count, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for line, (label, grids) in zip(panels, rows.items(), strict=True):
        line[0].set_ylabel(label)
        for axes, grid in zip(line, grids, strict=False):
            axes.imshow(draw(grid) if schema.name == "bomberman" else _blend(grid, truth))
    space = schema.action_space
    for axes, action in zip(panels[0], actions, strict=False):
        named = isinstance(space, Discrete) and space.names and space.names[int(action) - space.start]
        axes.set_title(f"action {named or np.round(action, 2)}")
    return to_png(figure)


def _blend(grid: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """[X, Y, 3] from [C, X, Y]: a colour for each channel, within the range that it has in `examples`."""
    low, high = examples.min(axis=(0, 2, 3))[:, None, None], examples.max(axis=(0, 2, 3))[:, None, None]
    colours = np.eye(3) if len(grid) == 3 else colormaps["tab10"](np.arange(len(grid)) % 10)[:, :3]
    return np.einsum("cxy,ck->xyk", (grid - low) / np.where(high > low, high - low, 1), colours).clip(0, 1)


def _changes(schema: Schema, predicted: np.ndarray, truth: np.ndarray) -> Figure:
    spec = schema.fields.get("states")
    names = spec.feature_names if spec and spec.shape == truth.shape[1:] else None
    features = np.sort(truth.std(axis=0).argsort()[-MAX_FEATURES:])
    columns = min(len(features), EXAMPLES)
    lines = -(-len(features) // columns)
    figure = Figure(figsize=(2.8 * columns + 0.4, 2.7 * lines + 0.3), layout="constrained")
    figure.supxlabel("true change")
    figure.supylabel("predicted change")
    for index, feature in enumerate(features, start=1):
        axes = figure.add_subplot(
            lines, columns, index, title=names[feature] if names else f"feature {feature}"
        )
        axes.axline((0, 0), slope=1, color="grey", linewidth=1)
        axes.scatter(truth[:, feature], predicted[:, feature], s=8)
    return figure
