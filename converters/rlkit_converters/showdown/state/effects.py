"""What minor events do to a Pokemon or to the field: HP, boosts, items, abilities, weather."""

from collections.abc import Callable

from rlkit_converters.showdown.parsing.protocol import (
    GIMMICK_EVENTS,
    Event,
    effect_id,
    parse_details,
    parse_health,
    tag,
    to_id,
)
from rlkit_converters.showdown.state.battle import BattleState, Pokemon
from rlkit_converters.showdown.state.moves import on_hit
from rlkit_converters.showdown.state.volatiles import VOLATILE_HANDLERS

HAZARDS = frozenset({"spikes", "toxicspikes", "stealthrock", "stickyweb", "gmaxsteelsurge"})
BOOSTS = ("atk", "def", "spa", "spd", "spe", "accuracy", "evasion")
_TRADES = frozenset({"trick", "switcheroo"})
_STOLEN_BY = frozenset({"pickpocket", "magician"})


def read_source(state: BattleState, mon: Pokemon | None, event: Event) -> None:
    """Learn the item or ability that a `[from]` tag gives away. Its owner is usually the one in `[of]`."""
    source = tag(event, "[from]")
    if source is None or not source.startswith(("item:", "ability:")) or event[0] == "-ability":
        return
    id, other = effect_id(source), state.pokemon(tag(event, "[of]") or "")
    own = id in _STOLEN_BY or (event[0] == "-heal" and id != "hospitality")
    owner = mon if own else other or mon
    if owner and source.startswith("ability:"):
        owner.learn_ability(id)
    elif owner:
        owner.learn_item(id)


def _health(state: BattleState, mon: Pokemon, event: Event) -> None:
    hp, max_hp, status = parse_health(event[2])
    mon.hp, mon.max_hp, mon.status = hp, max_hp or mon.max_hp, status if hp else ""
    if len(event) == 3:
        if event[0] == "-damage":
            on_hit(state, mon)
    elif "Regenerator" in event[3]:
        mon.stay.regenerated = True
    elif "Revival Blessing" in event[3]:
        mon.stay.revived = mon in state.sides[event[1][:2]].active
    elif "Lunar Dance" in event[3]:
        for slot in mon.moves:
            slot.pp = slot.max_pp


def _status(state: BattleState, mon: Pokemon, event: Event) -> None:
    mon.status, mon.status_turns = event[2] if event[0] == "-status" else "", 0
    rampaging = "rampage" in state.dex.move(mon.stay.locking).traits
    if mon.status == "slp" and (rampaging or state.header.generation == 1):  # There it ends a recharge too.
        mon.stay.locking = ""


def _cure_team(state: BattleState, mon: Pokemon, event: Event) -> None:
    for member in state.sides[event[1][:2]].roster:
        member.status, member.status_turns = "", 0


def _boost(state: BattleState, mon: Pokemon, event: Event) -> None:
    boosts, stages = mon.stay.boosts, int(event[3])
    if event[0] != "-setboost":
        stages = boosts.get(event[2], 0) + (stages if event[0] == "-boost" else -stages)
    boosts[event[2]] = max(-6, min(6, stages))


def _map_boosts(change: Callable[[int], int]) -> Callable[[BattleState, Pokemon, Event], None]:
    def handler(state: BattleState, mon: Pokemon, event: Event) -> None:
        mon.stay.boosts = {stat: change(stages) for stat, stages in mon.stay.boosts.items()}

    return handler


def _share_boosts(state: BattleState, mon: Pokemon, event: Event) -> None:
    if other := state.pokemon(event[2]):
        listed = event[3].split(", ") if len(event) > 3 and event[3][:1] != "[" else BOOSTS
        for stat in listed:
            own, mon.stay.boosts[stat] = mon.stay.boosts.get(stat, 0), other.stay.boosts.get(stat, 0)
            if event[0] == "-swapboost":
                other.stay.boosts[stat] = own


def _item(state: BattleState, mon: Pokemon, event: Event) -> None:
    item, source = to_id(event[2]), effect_id(tag(event, "[from]") or "")
    if source in ("", "frisk"):
        mon.learn_item(item)
    else:  # It changed hands, which frees a Choice lock.
        mon.stay.first_move = ""
        if source in _TRADES:
            if partner := _trading_partner(state, mon):
                partner.brought(item)
        elif (giver := state.pokemon(tag(event, "[of]") or "")) and giver is not mon:
            giver.learn_item(item)
            giver.item = ""
    mon.item = item


def _trading_partner(state: BattleState, mon: Pokemon) -> Pokemon | None:
    return state.pokemon(state.aim) if mon is state.mover else state.mover


def _end_item(state: BattleState, mon: Pokemon, event: Event) -> None:
    mon.learn_item(to_id(event[2]))
    mon.item = ""
    if effect_id(tag(event, "[from]") or "") in _TRADES and (partner := _trading_partner(state, mon)):
        partner.brought("")
    if "[eat]" in event:
        mon.ate_berry = True
    elif tag(event, "[from]") == "stealeat" and (eater := state.pokemon(tag(event, "[of]") or "")):
        eater.ate_berry = True


def _ability(state: BattleState, mon: Pokemon, event: Event) -> None:
    ability, source = to_id(event[2]), tag(event, "[from]")
    if source is not None:  # The ability was replaced.
        if source.startswith("ability:"):
            mon.learn_ability(effect_id(source))
        if effect_id(source) == "trace" and (model := state.pokemon(tag(event, "[of]") or "")):
            model.learn_ability(ability)
    elif "[silent]" in event and event[1][:2] != state.viewer:
        return  # Sent to its owner only.
    else:
        mon.learn_ability(ability)
    if ability == "asone":  # The line leaves out which of the two it is.
        mon.ability = next((id for id in mon.species.abilities if id.startswith(ability)), mon.ability)
        mon.lasting_ability = mon.ability if mon.lasting_ability == ability else mon.lasting_ability
    elif source is not None or not (mon.ability or "").startswith("asone"):
        mon.ability = ability
    if ability == "neutralizinggas":
        state.fields[ability] = state.turn


def _end_ability(state: BattleState, mon: Pokemon, event: Event) -> None:
    if len(event) == 2:
        mon.stay.volatiles["gastroacid"] = None


def _forme(state: BattleState, mon: Pokemon, event: Event) -> None:
    species = state.dex.species(parse_details(event[2]).species)
    if event[0] == "detailschange":
        if mon.ability == "illusion" and species.family != mon.species.family:
            return
        if len(species.abilities) == 1 and species.abilities != mon.lasting_species.abilities:
            mon.ability = mon.lasting_ability = species.abilities[0]
        mon.lasting_species = species
    mon.species, mon.stay.types = species, None


def _gimmick(state: BattleState, mon: Pokemon, event: Event) -> None:
    state.sides[event[1][:2]].gimmicks_used.add(GIMMICK_EVENTS[event[0]])
    if event[0] == "-terastallize":
        mon.terastallized, mon.tera_type = True, to_id(event[2])
    elif len(event) > 3 and event[3][:1] not in ("", "["):
        mon.learn_item(to_id(event[3]))


def _weather(state: BattleState, event: Event) -> None:
    weather = "" if event[1] == "none" else to_id(event[1]).replace("snowscape", "snow")
    if "[upkeep]" not in event:
        state.weather_turn = state.turn
    state.weather = weather


def _field_start(state: BattleState, event: Event) -> None:
    id = effect_id(event[1])
    if id.endswith("terrain"):
        state.fields = {other: turn for other, turn in state.fields.items() if not other.endswith("terrain")}
    state.fields[id] = state.turn


def _field_end(state: BattleState, event: Event) -> None:
    state.fields.pop(effect_id(event[1]), None)


def _side_start(state: BattleState, event: Event) -> None:
    conditions, id = state.sides[event[1][:2]].conditions, effect_id(event[2])
    conditions[id] = conditions.get(id, 0) + 1 if id in HAZARDS else state.turn


def _side_end(state: BattleState, event: Event) -> None:
    state.sides[event[1][:2]].conditions.pop(effect_id(event[2]), None)


def _swap_sides(state: BattleState, event: Event) -> None:
    state.own.conditions, state.foe.conditions = state.foe.conditions, state.own.conditions


def _clear_all_boosts(state: BattleState, event: Event) -> None:
    for mon in (*state.own.active, *state.foe.active):
        mon.stay.boosts = {}


POKEMON_HANDLERS: dict[str, Callable[[BattleState, Pokemon, Event], None]] = {
    **VOLATILE_HANDLERS,
    **dict.fromkeys(("-damage", "-heal", "-sethp"), _health),
    **dict.fromkeys(("-status", "-curestatus"), _status),
    **dict.fromkeys(("-boost", "-unboost", "-setboost"), _boost),
    **dict.fromkeys(("-copyboost", "-swapboost"), _share_boosts),
    **dict.fromkeys(("detailschange", "-formechange"), _forme),
    **dict.fromkeys(GIMMICK_EVENTS, _gimmick),
    "-cureteam": _cure_team,
    "-clearboost": _map_boosts(lambda stages: 0),
    "-clearnegativeboost": _map_boosts(lambda stages: max(stages, 0)),
    "-clearpositiveboost": _map_boosts(lambda stages: min(stages, 0)),
    "-invertboost": _map_boosts(lambda stages: -stages),
    "-item": _item,
    "-enditem": _end_item,
    "-ability": _ability,
    "-endability": _end_ability,
}
FIELD_HANDLERS: dict[str, Callable[[BattleState, Event], None]] = {
    "-weather": _weather,
    "-fieldstart": _field_start,
    "-fieldactivate": _field_start,
    "-fieldend": _field_end,
    "-sidestart": _side_start,
    "-sideend": _side_end,
    "-swapsideconditions": _swap_sides,
    "-clearallboost": _clear_all_boosts,
}
