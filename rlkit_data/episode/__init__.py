"""One episode: the record, how loose values become one, and how it conforms to a schema."""

from rlkit_data.episode.episode import (
    ABSENT_FILL,
    ACTION_FIELDS,
    BATCH_KEYS,
    END_FLAGS,
    STANDARD_FIELDS,
    Episode,
    build_episode,
)

__all__ = [
    "ABSENT_FILL",
    "ACTION_FIELDS",
    "BATCH_KEYS",
    "END_FLAGS",
    "STANDARD_FIELDS",
    "Episode",
    "build_episode",
]
