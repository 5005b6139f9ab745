import hashlib

import numpy as np
import pytest

from rlkit_converters.showdown import BattleIterator, Embedder, to_episode
from rlkit_converters.showdown.dex import load_dex
from rlkit_data.errors import FormatError
from tests.converters.showdown import logs
from tests.converters.showdown.logs import pokemon, scene


def features(embedder, battle, step, **options):
    return dict(
        zip(
            embedder.feature_names, to_episode(battle, "p1", embedder, **options)["states"][step], strict=True
        )
    )


def test_the_three_sets_nest_and_agree(full):
    battle = logs.record(logs.vgc())
    simple, raw, everything = (features(e, battle, 1) for e in (Embedder("simple"), Embedder("raw"), full))
    assert simple.items() < raw.items() < everything.items()


def test_features_are_chosen_by_name_and_pattern_in_the_order_asked():
    embedder = Embedder("battle.turn, *.1.hp,battle.turn")
    assert embedder.feature_names == ("battle.turn", "own.1.hp", "foe.1.hp")
    iterator = BattleIterator(logs.record(logs.singles()))
    np.testing.assert_allclose([embedder.embed(iterator.state) for _ in iterator][2], [2, 1, 0.27])
    with pytest.raises(FormatError, match=r"own\.1\.hitpoints"):
        Embedder(["own.1.hitpoints"])


def test_raw_features_hold_what_is_known_and_minus_one_for_the_rest(full):
    seen = features(full, logs.record(logs.singles()), 2)
    expected = {
        "decision.move": 1,
        "own.1.type.ground": 1,
        "own.1.tera.water": 1,
        "own.1.stat.hp": 183,
        "own.1.move.2.power": 120,
        "own.2.move.2.pp": 31,
        "own.4.hp": -1,
        "foe.a.boost.atk": 1,
        "foe.1.item_id": load_dex().item("leftovers").number,
        "foe.1.ability_id": -1,
        "foe.1.tera.water": -1,
        "foe.1.move.1.raises_user": 1,
        "foe.1.move.2.move_id": -1,
        "foe.2.species_id": -1,
        "foe.count.left": 2,
    }
    assert {name: seen[name] for name in expected} == expected


def test_engineered_features_match_a_calculation_by_hand(full):
    seen = features(full, logs.record(logs.singles()), 0, omniscient=True)
    highest = ((2 * 50 / 5 + 2) * 90 * 70 / 120 / 50 + 2) * 1.5 * 4 / 170  # Thunderbolt on Gyarados.
    assert seen["own.1.move.1.vs.1.effectiveness"] == seen["own.1.vs.1.type_matchup"] == 4
    assert seen["own.1.move.1.vs.1.damage_max"] == pytest.approx(highest)
    assert seen["own.1.move.1.vs.1.damage_min"] == pytest.approx(0.85 * highest)
    assert seen["own.1.move.1.vs.1.knockout"] == seen["own.1.move.4.vs.1.damage_max"] == 0
    assert seen["own.2.move.1.vs.1.effectiveness"] == 0
    assert (seen["own.1.vs.1.moves_first"], seen["own.3.vs.1.moves_first"]) == (1, 0)


@pytest.mark.parametrize(
    ("events", "first"),
    [
        ("", 0),
        ("|-fieldstart|move: Trick Room", 1),
        ("|-sidestart|p1: Ann|move: Tailwind", 1),
        ("|-boost|p1a: Gyarados|spe|1", 1),
        ("|-status|p2a: Mew|par", 1),
    ],
)
def test_speed_order_follows_the_field(full, events, first):
    battle = scene([pokemon("Gyarados", "tackle")], [pokemon("Mew", "tackle")], events)
    assert features(full, battle, -1)["own.1.vs.1.moves_first"] == first


def test_what_the_dex_lacks_is_unknown(full):
    battle = scene([pokemon("Fakemon", "tackle madeup", "Odd Rock", "Whimsy")], [pokemon("Mew", "tackle")])
    seen = features(full, battle, 0)
    assert [seen[f"own.1.{name}_id"] for name in ("species", "item", "ability", "move.2.move")] == [0] * 4
    assert not to_episode(battle, "p1", full)["mask_exact"].any()


def test_older_generations_have_their_own_dex():
    assert (load_dex(9).species("clefable").types, load_dex(5).species("clefable").types) == (
        ("fairy",),
        ("normal",),
    )
    assert (load_dex(9).move("bite").category, load_dex(3).move("bite").category) == ("physical", "special")
    assert load_dex(1).type_chart["ghost"]["psychic"] == 0


def test_stored_names_and_dex_numbers_never_change(full):
    """Datasets and trained runs depend on them. New dex entries go after these."""
    dex = load_dex()
    tables = (dex.all_species, dex.all_moves, dex.all_items, dex.ability_numbers)
    frozen = [list(table)[:count] for table, count in zip(tables, (1585, 938, 584, 320), strict=True)]
    assert hashlib.sha256(repr([full.feature_names, frozen]).encode()).hexdigest()[:16] == "bfd9b6670b59d5e9"
