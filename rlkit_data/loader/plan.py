"""Which keys a loader's batches have."""

from collections.abc import Collection

from rlkit_data.episode import ABSENT_FILL, END_FLAGS
from rlkit_data.errors import RlkitError
from rlkit_data.loader.cache.blocks import RETURNS_TO_GO
from rlkit_data.loader.options import LoaderOptions
from rlkit_data.loader.order.items import Items
from rlkit_data.store.view import View
from rlkit_schemas import FieldSpec
from rlkit_schemas.fields import root

FOLLOWING_ACTIONS = "following_actions"  # A stored field may have this name, and then it is meant.
_NEXT = ("next_states", "next_action_masks")
_LOOKAHEAD = ("has_next", "discounts")


class BatchPlan:
    """The keys of a loader's batches, by path, and the stored fields that they need."""

    def __init__(self, view: View, items: Items, options: LoaderOptions) -> None:
        fields = view.snapshot.manifest.schema.fields
        usable = [
            p for p, spec in fields.items() if not spec.irregular and (p in ABSENT_FILL or not view.lacks(p))
        ]
        following = [f"next_{path}" for path in usable if f"next_{root(path)}" in _NEXT] + list(_LOOKAHEAD)
        if options.fields is None:
            self.paths = usable + following if items.kind == "transitions" else usable
        else:
            on_request = [path for path in (RETURNS_TO_GO, FOLLOWING_ACTIONS) if path not in fields]
            self.paths = _chosen(view, options.fields, [*usable, *following, *on_request])
        self.items, self.options = items, options
        self.actions_alias = all(s.fields["teacher_actions"] == s.fields["actions"] for s in view.segments)
        stored = {source for path in self.paths for source in self._sources(path)}
        if FOLLOWING_ACTIONS in stored - fields.keys():
            stored.add("actions")
        if options.n_step > 1:
            stored.add("terminations")
        specs = {**fields, RETURNS_TO_GO: FieldSpec("float32")}
        self.specs = {path: spec for path, spec in specs.items() if path in stored}

    def _sources(self, path: str) -> tuple[str, ...]:
        if root(path) in _NEXT:
            return (path.removeprefix("next_"),)
        special = {"dones": END_FLAGS[:2], "discounts": END_FLAGS[:1], "has_next": ()}
        return (
            ("actions",) if path == "teacher_actions" and self.actions_alias else special.get(path, (path,))
        )


def _chosen(view: View, names: Collection[str], paths: list[str]) -> list[str]:
    names = [names] if isinstance(names, str) else names
    known = list(dict.fromkeys(map(root, paths)))
    for name in names:
        if name not in (*known, "episode", "step", "masks"):
            stored = view.snapshot.manifest.schema.paths(name)
            cause = "is not an array in every episode" if stored else "is not a field or batch key"
            raise RlkitError(
                f"{view.snapshot.storage.url}: '{name}' {cause}. Choose from: {', '.join(known)}."
            )
    return [path for path in paths if root(path) in names]
