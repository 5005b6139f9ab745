"""Reading one input into episodes that fit the dataset."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from rlkit_data.conversion import action_spaces
from rlkit_data.conversion.inputs import Input, unreadable
from rlkit_data.converter import Item, Note, ReadOptions, Rejected, installed_converters
from rlkit_data.episode import Episode
from rlkit_data.episode.arrays import step_count
from rlkit_data.episode.conforming import conform
from rlkit_data.errors import FormatError
from rlkit_data.frames import Video
from rlkit_schemas import Schema
from rlkit_schemas.named import NAMED_SCHEMAS, recognise


@dataclass(frozen=True)
class Settings:
    """The choices that decide what an input becomes."""

    options: ReadOptions
    schema: str | None = None
    video: Video | None = None

    @property
    def action_space(self) -> str | None:
        """`--action-space`, if it is one that holds for every format."""
        given = self.options.flags.get(action_spaces.FLAG)
        return given if given in (action_spaces.CONTINUOUS, action_spaces.DISCRETE) else None

    def of_kind(self, kind: str | None) -> "Settings":
        return replace(self, options=replace(self.options, kind=kind))

    def fingerprint(self) -> str:
        """Stored with each source, to tell a repeated run from one with other options."""
        options = self.options
        chosen: dict[str, object]
        chosen = {"time-limit": options.time_limit, "schema": self.schema, "map": dict(options.renames)}
        chosen |= {"layout": options.layout, "encoding": options.encoding, "decimal": options.decimal}
        if self.video:
            chosen |= {"video": self.video.codec, "quality": self.video.quality}
            chosen |= {"lossless": self.video.lossless}
        given = {name: value for name, value in (chosen | dict(options.flags)).items() if value}
        return json.dumps(given, sort_keys=True, default=str)


def read_input(found: Input, settings: Settings) -> Iterator[Item]:
    """What the converter gives, with paths made relative and the time limit applied."""
    limit, above = settings.options.time_limit, str(found.path)[: -len(found.name)]
    read = (
        found.part.read if found.part else partial(installed_converters()[found.converter].read, found.path)
    )
    try:
        for item in read(settings.options):
            if isinstance(item, Rejected):
                source = item.source.replace(str(found.path), found.name, 1)
                yield Rejected(source.removeprefix(above) if found.part else source, item.reason)
            elif not isinstance(item, Episode):
                yield item
            elif item.episode_id is not None:  # It has been stored before, and its source is settled.
                yield _limited(item, limit)
            else:
                metadata = dict(item.metadata)
                if "source" in metadata:
                    metadata["source_source"] = metadata.pop("source")
                    yield Note("renamed metadata 'source' to 'source_source', as it names the input file")
                yield _limited(replace(item, metadata={"source": found.name, **metadata}), limit)
    except FormatError as error:
        yield Rejected(found.name, str(error).removeprefix(f"{found.path}: "))
    except OSError as error:
        yield unreadable(found.name, error)


def admit(episode: Episode, schema: Schema | None, settings: Settings) -> tuple[Episode, Schema]:
    """Like `conform`, with the named schema that was asked for or, in a new dataset, is recognised."""
    if settings.action_space:
        episode = action_spaces.in_space(episode, settings.action_space)
    if schema is not None:
        for key, value in episode.metadata.items():
            spec = schema.fields.get(key)
            if spec is not None and not spec.optional and (rows := step_count(value)) is not None:
                raise FormatError(
                    f"field '{key}' has {rows} rows, but there are {episode.num_steps} actions. "
                    f"Record one row for each action, or leave it out with --map {key}=."
                )
    if settings.schema is not None:
        episode = conform(episode, schema)[0]
        if (named := NAMED_SCHEMAS[settings.schema].declare(episode)) is None:
            raise FormatError(f"its states do not fit the schema '{settings.schema}'. Leave out --schema.")
        episode = replace(episode, schema=named)
    elif schema is None and episode.schema is None:
        episode = replace(episode, schema=recognise(episode))
    return conform(episode, schema)


def _limited(episode: Episode, time_limit: int | None) -> Episode:
    if episode.num_steps != time_limit:
        return episode
    terminations, truncations = episode["terminations"].copy(), episode["truncations"].copy()
    terminations[-1], truncations[-1] = False, True
    return replace(episode, fields={**episode, "terminations": terminations, "truncations": truncations})
