"""Two short battles, written by hand in the server's shape, and ways to build more."""

import json
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

from rlkit_converters.showdown import BattleIterator, BattleRecord, Decision, choose_codec
from rlkit_converters.showdown.parsing.choice_strings import format_choice, parse_choice

Log = dict[str, Any]


def pokemon(species: str, moves: str, item: str = "", ability: str = "Run Away", **more: Any) -> Log:
    evs = dict.fromkeys(("hp", "atk", "def", "spa", "spd", "spe"), 0)
    fixed = {"name": species, "species": species, "level": 50, "teraType": "Water", "evs": evs}
    return fixed | {"moves": moves.split(), "item": item, "ability": ability} | more


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().split("\n")]


def header(game_type: str = "singles", generation: int = 9, tier: str = "[Gen 9] Test") -> list[str]:
    players = ["|player|p1|Ann|1|1500", "|player|p2|Bob|2|1400"]
    return [f"|gametype|{game_type}", *players, f"|gen|{generation}", f"|tier|{tier}"]


_SINGLES = {
    "p1team": [
        pokemon("Pikachu", "thunderbolt voltswitch surf protect", "Light Ball", "Static"),
        pokemon("Garchomp", "earthquake outrage stoneedge swordsdance", "Choice Band", "Rough Skin"),
        pokemon("Blissey", "softboiled toxic seismictoss protect", "Leftovers", "Natural Cure"),
    ],
    "p2team": [
        pokemon("Gyarados", "waterfall dragondance taunt icefang", "Leftovers", "Moxie"),
        pokemon("Arcanine", "flareblitz extremespeed crunch roar", "Life Orb", "Justified"),
    ],
    "inputLog": lines("""
        >p1 move voltswitch
        >p2 move dragondance
        >p1 switch 2
        >p1 move stoneedge terastallize
        >p2 move waterfall
        >p2 switch 2
        >p1 move stoneedge
        >p2 move extremespeed
    """),
    "log": header()
    + lines("""
        |teamsize|p1|3
        |teamsize|p2|2
        |start
        |switch|p1a: Pikachu|Pikachu, L50|110/110
        |switch|p2a: Gyarados|Gyarados, L50|170/170
        |turn|1
        |
        |move|p1a: Pikachu|Volt Switch|p2a: Gyarados
        |-damage|p2a: Gyarados|35/170
        |
        |switch|p1a: Garchomp|Garchomp, L50|183/183|[from] Volt Switch
        |move|p2a: Gyarados|Dragon Dance|p2a: Gyarados
        |-boost|p2a: Gyarados|atk|1
        |
        |-heal|p2a: Gyarados|45/170|[from] item: Leftovers
        |upkeep
        |turn|2
        |
        |-terastallize|p1a: Garchomp|Water
        |move|p1a: Garchomp|Stone Edge|p2a: Gyarados
        |-damage|p2a: Gyarados|0 fnt
        |faint|p2a: Gyarados
        |
        |upkeep
        |
        |switch|p2a: Arcanine|Arcanine, L50|165/165
        |turn|3
        |
        |move|p2a: Arcanine|Extreme Speed|p1a: Garchomp
        |-damage|p1a: Garchomp|182/183
        |move|p1a: Garchomp|Stone Edge|p2a: Arcanine
        |-damage|p2a: Arcanine|0 fnt
        |faint|p2a: Arcanine
        |
        |win|Ann
    """),
    "format": "gen9test",
    "roomid": "battle-gen9test-1",
}

_SPECIES = ("Pikachu", "Garchomp", "Blissey", "Gyarados", "Arcanine", "Amoonguss")
_VGC = {
    **{
        f"{side}team": [pokemon(name, "tackle earthquake helpinghand protect") for name in _SPECIES]
        for side in ("p1", "p2")
    },
    "inputLog": lines("""
        >p1 team 4, 1, 2, 5
        >p2 team 1, 2, 3, 4
        >p1 move tackle +1, move tackle +2
        >p2 move tackle +2, move earthquake
        >p1 pass, switch 4
        >p2 switch 3, pass
        >p1 switch 3, move tackle -1 terastallize
        >p2 move protect, move tackle +1
    """),
    "log": header("doubles", tier="[Gen 9] VGC Test")
    + [f"|poke|{side}|{name}, L50|" for side in ("p1", "p2") for name in _SPECIES]
    + lines("""
        |teampreview|4
        |start
        |switch|p1a: Gyarados|Gyarados, L50|170/170
        |switch|p1b: Pikachu|Pikachu, L50|110/110
        |switch|p2a: Pikachu|Pikachu, L50|110/110
        |switch|p2b: Garchomp|Garchomp, L50|183/183
        |turn|1
        |
        |move|p1b: Pikachu|Tackle|p2b: Garchomp
        |-damage|p2b: Garchomp|170/183
        |move|p1a: Gyarados|Tackle|p2a: Pikachu
        |-damage|p2a: Pikachu|70/110
        |move|p2b: Garchomp|Earthquake|p1b: Pikachu|[spread] p2a,p1b
        |-damage|p2a: Pikachu|0 fnt
        |-damage|p1b: Pikachu|0 fnt
        |faint|p2a: Pikachu
        |faint|p1b: Pikachu
        |
        |upkeep
        |
        |switch|p1b: Arcanine|Arcanine, L50|165/165
        |switch|p2a: Blissey|Blissey, L50|330/330
        |turn|2
        |
        |switch|p1a: Garchomp|Garchomp, L50|183/183
        |-terastallize|p1b: Arcanine|Water
        |move|p2a: Blissey|Protect|p2a: Blissey
        |move|p2b: Garchomp|Tackle|p1a: Garchomp
        |-damage|p1a: Garchomp|160/183
        |move|p1b: Arcanine|Tackle|p1a: Garchomp
        |-damage|p1a: Garchomp|140/183
        |
        |upkeep
        |turn|3
        |-message|Ann forfeited.
        |
        |win|Bob
    """),
    "format": "gen9vgctest",
    "roomid": "battle-gen9vgctest-1",
}


def singles(**changes: Any) -> Log:
    return deepcopy(_SINGLES) | changes


def vgc(**changes: Any) -> Log:
    return deepcopy(_VGC) | changes


def record(log: Log) -> BattleRecord:
    return BattleRecord.from_text(json.dumps(log))


def save(path: Path, log: Log) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(log), "utf-8")
    return path


def scene(
    own: list[Log], foes: list[Log], events: str = "", slots: int = 1, generation: int = 9
) -> BattleRecord:
    """A battle in which `events` happen in turn 1, and p1 has yet to answer turn 2."""
    leads = [
        f"|switch|{side}{'ab'[slot]}: {team[slot]['name']}|{team[slot]['species']}, L50|100/100"
        for side, team in (("p1", own), ("p2", foes))
        for slot in range(slots)
    ]
    opening = header(("singles", "doubles")[slots - 1], generation, "Test")
    log = [*opening, "|start", *leads, "|turn|1", *lines(events), "|upkeep", "|turn|2", "|upkeep"]
    return BattleRecord.from_lines(log, {"p1": own, "p2": foes})


def last_options(battle: BattleRecord) -> set[str]:
    codec = choose_codec(battle)
    *_, decision = BattleIterator(battle, "p1")
    return {codec.decode(action) for action in codec.mask(decision.request).nonzero()[0]}


def named_choices(battle: BattleRecord, side: str) -> list[str | None]:
    return [named(decision) for decision in BattleIterator(battle, side)]


def named(decision: Decision) -> str | None:
    """Its choice with the ids of the moves, whose numbers a replay draws by lot."""
    if decision.choice is None or decision.kind != "move":
        return decision.choice
    parts = zip(parse_choice(decision.choice), decision.request["active"], strict=True)
    return format_choice(
        part._replace(number=0, name=active["moves"][part.number - 1]["id"]) if part.verb == "move" else part
        for part, active in parts
    )


def choices(battle: BattleRecord, side: str) -> Iterable[str | None]:
    return [decision.choice for decision in BattleIterator(battle, side)]
