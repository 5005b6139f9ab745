"""Pokemon sets, read from JSON, from Showdown's packed format or from a request."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from rlkit_converters.showdown.dex import STATS, Dex, Species
from rlkit_converters.showdown.parsing.protocol import move_id, nickname, parse_details, parse_health, to_id
from rlkit_data.errors import FormatError

MAX_TEAM_SIZE = 24  # Showdown's own limit.
_TYPICAL_EVS = (85,) * 6
_PERFECT_IVS = (31,) * 6


class PokemonSet(NamedTuple):
    """What a player decided about one Pokemon before the battle. Everything but `name` is an id."""

    name: str
    species: str
    moves: tuple[str, ...]
    item: str = ""
    ability: str = ""
    level: int = 100
    gender: str = ""
    tera_type: str = ""
    nature: str = ""
    evs: tuple[int, ...] | None = None  # None where the source hides them, as a team sheet does.
    ivs: tuple[int, ...] = _PERFECT_IVS
    stats: tuple[int, ...] | None = None  # Given in place of nature, EVs and IVs by requests.

    @property
    def gives_stats(self) -> bool:
        return bool(self.evs or self.stats)


Team = tuple[PokemonSet, ...]
TeamSource = str | Sequence[PokemonSet | Mapping[str, Any]]


def parse_team(team: TeamSource) -> Team:
    """A team from its packed text, or from a list of JSON sets or of a request's `side.pokemon`."""
    try:
        entries = [_unpack(packed) for packed in team.split("]") if packed] if isinstance(team, str) else team
        if len(entries) > MAX_TEAM_SIZE:
            raise ValueError(f"it has over {MAX_TEAM_SIZE} Pokemon")
        return tuple(entry if isinstance(entry, PokemonSet) else _from_json(entry) for entry in entries)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise FormatError(
            f"a team cannot be read ({type(error).__name__}: {error}). "
            "Give a packed team, or a list of sets that each have 'species' and 'moves'."
        ) from error


def compute_stats(dex: Dex, species: Species, level: int, known: PokemonSet | None) -> tuple[int, ...]:
    """The six stats in this forme; where the set does not give them, those of an even spread."""
    if known and known.stats:
        return known.stats
    evs, ivs = (known.evs, known.ivs) if known and known.evs else (_TYPICAL_EVS, _PERFECT_IVS)
    stats = [
        (2 * base + iv + ev // 4) * level // 100 + 5
        for base, iv, ev in zip(species.base_stats, ivs, evs, strict=True)
    ]
    stats[0] = compute_hp(species, level, known)
    raised, lowered = dex.natures.get(known.nature if known else "", (-1, -1))
    if raised > 0:
        stats[raised] = stats[raised] * 110 // 100
        stats[lowered] = stats[lowered] * 90 // 100
    return tuple(stats)


def compute_hp(species: Species, level: int, known: PokemonSet | None) -> int:
    if known and known.stats:
        return known.stats[0]
    evs, ivs = (known.evs, known.ivs) if known and known.evs else (_TYPICAL_EVS, _PERFECT_IVS)
    hp = (2 * species.base_stats[0] + ivs[0] + evs[0] // 4) * level // 100 + level + 10
    return 1 if species.id == "shedinja" else hp


def _from_json(entry: Mapping[str, Any]) -> PokemonSet:
    if "ident" in entry:
        entry = _request_entry_as_set(entry)
    species = entry.get("species") or entry["name"]
    stats = entry.get("stats") or {}
    return PokemonSet(
        name=str(entry.get("name") or species).strip(),
        species=to_id(species),
        moves=tuple(map(move_id, filter(None, entry["moves"]))),
        item=_optional_id(entry.get("item")),
        ability=_optional_id(entry.get("ability")),
        level=min(max(int(entry.get("level") or 100), 1), 9999),
        gender=entry["gender"] if entry.get("gender") in ("M", "F") else "",
        tera_type=_optional_id(entry.get("teraType")),
        nature=_optional_id(entry.get("nature")),
        evs=_per_stat(entry["evs"], 0) if entry.get("evs") else None,
        ivs=_per_stat(entry.get("ivs") or {}, 31),
        stats=_per_stat(stats, 0)
        if stats and all(isinstance(stats.get(stat), int) for stat in STATS)
        else None,
    )


def _request_entry_as_set(entry: Mapping[str, Any]) -> dict[str, Any]:
    details = parse_details(entry["details"])
    return {
        **entry,
        "name": nickname(entry["ident"]),
        "species": details.species,
        # With Imposter, Ditto has the foe's moves by the time of the first request.
        "moves": ["transform"] if details.species == "ditto" else entry["moves"],
        "level": details.level,
        "gender": details.gender,
        "ability": entry.get("baseAbility") or entry.get("ability"),
        "stats": {**entry.get("stats", {}), "hp": parse_health(entry["condition"])[1] or None},
    }


def _unpack(packed: str) -> PokemonSet:
    name, species, item, ability, moves, nature, evs, gender, ivs, _, level, extras = packed.split("|")
    return _from_json(
        {
            "name": name,
            "species": species,
            "item": item,
            "ability": ability,
            "moves": moves.split(","),
            "nature": nature,
            "evs": {stat: ev for stat, ev in zip(STATS, evs.split(","), strict=False) if ev},
            "ivs": {stat: iv for stat, iv in zip(STATS, ivs.split(","), strict=False) if iv},
            "gender": gender,
            "level": level,
            "teraType": "".join(extras.split(",")[5:6]),
        }
    )


def _per_stat(values: Mapping[str, Any], default: int) -> tuple[int, ...]:
    return _as_numbers(*map(values.get, STATS, repeat(default)))


@lru_cache(maxsize=1 << 10)
def _as_numbers(*values: Any) -> tuple[int, ...]:
    return tuple(min(max(int(value), 0), 0xFFFF) for value in values)


def _optional_id(name: str | None) -> str:
    id = to_id(name or "")
    return "" if id in ("null", "none") else id
