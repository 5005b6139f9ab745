"""Rebuilds the request that a player faced, in the simulator's own JSON shape.

Where the log does not say enough, the request offers whatever may be legal and has `"inexact": true`.
A move that has not been seen yet has the id and target "unknown".
"""

from operator import itemgetter
from typing import Any

from rlkit_converters.showdown.choices import rules
from rlkit_converters.showdown.dex import STATS, UNKNOWN
from rlkit_converters.showdown.parsing.choice_strings import SWITCH, TEAM_PREVIEW
from rlkit_converters.showdown.parsing.timeline import DecisionPoint
from rlkit_converters.showdown.state.battle import IN_ORDER, MOVE_SLOTS, Pokemon
from rlkit_converters.showdown.state.tracker import Tracker
from rlkit_data.errors import FormatError

Request = dict[str, Any]
_is_disabled = itemgetter("disabled")


def is_exact(request: Request) -> bool:
    """Whether everything that a request offers is certainly legal."""
    for slot in request.get("active", ()):
        if slot and (slot.get("maybeTrapped") or slot.get("maybeDisabled")):
            return False
    return not request.get("inexact")


def build_request(tracker: Tracker, point: DecisionPoint, brief: bool = False) -> Request:
    """The request at a decision point, which the tracker has just reached.

    A `brief` one says of the party only what decides which actions are legal.
    """
    return _Builder(tracker, point).build(brief)


class _Builder:
    def __init__(self, tracker: Tracker, point: DecisionPoint) -> None:
        self.tracker, self.point, self.state, self.side = tracker, point, tracker.state, tracker.state.own
        self.exact, self.amended = True, False

    def build(self, brief: bool) -> Request:
        state, side = self.state, self.side
        members = side.party if state.started else side.roster
        if state.started and side.size is not None and side.size < side.slots:
            members = members[: side.size]
        for mon in () if state.kind == TEAM_PREVIEW else members[: side.slots] or [None]:
            if not (mon and mon.revealed):
                raise FormatError(
                    f"{side.id} must decide before its leads have entered. Pass the log from its start."
                )
        request: Request = {}
        if state.kind == TEAM_PREVIEW:
            request["teamPreview"] = True
            if state.header.picks:
                request["maxChosenTeamSize"] = state.header.picks
        elif state.kind == SWITCH:
            request["forceSwitch"] = list(self.point.forced)
        else:
            request["active"] = [self.active(mon, index) for index, mon in enumerate(members[: side.slots])]
        if brief:
            entries: list[Request] = [{"condition": "0 fnt" if mon and not mon.hp else ""} for mon in members]
        else:
            entries = [self.member(mon, index) for index, mon in enumerate(members)]
        for index, mon in enumerate(members[: side.slots]):
            if mon and (index == self.point.reviving or "commanding" in mon.stay.volatiles):
                entries[index]["reviving" if index == self.point.reviving else "commanding"] = True
        request["side"] = {"id": side.id, "pokemon": entries}
        if self.amended:
            request["amended"] = True
        if self.amended or not self.exact or (None in members and side.size is None):
            request["inexact"] = True
        return request

    def member(self, mon: Pokemon | None, index: int) -> dict[str, Any]:
        if mon is None:
            return {"ident": f"{self.side.id}: ", "details": UNKNOWN, "condition": "100/100", "active": False}
        level = "" if mon.level == 100 else f", L{mon.level}"
        entry: dict[str, Any] = {
            "ident": f"{self.side.id}: {mon.name or mon.lasting_species.name}",
            "details": f"{mon.lasting_species.name}{level}{mon.gender and ', '}{mon.gender}",
            "condition": f"{mon.hp}/{mon.max_hp} {mon.status}".rstrip() if mon.hp else "0 fnt",
            "active": index < self.side.slots,
            "moves": [slot.move.id for slot in mon.moves],
            "item": mon.item,
            "baseAbility": mon.lasting_ability,
            "ability": mon.ability,
            "commanding": False,
            "reviving": False,
            "teraType": mon.tera_type and mon.tera_type.title(),
            "terastallized": (mon.tera_type or "").title() if mon.terastallized else "",
        }
        if mon.set and mon.set.gives_stats:
            transformed = "transform" in mon.stay.volatiles
            stats = self.state.stats(mon, mon.lasting_species if transformed else mon.species)
            entry["stats"] = dict(zip(STATS[1:], stats[1:], strict=True))
        return entry

    def active(self, mon: Pokemon | None, index: int) -> dict[str, Any]:
        if mon is None or mon.fainted or "commanding" in mon.stay.volatiles:
            return {"moves": []}
        locked, shown = rules.locked_move(mon), self.point.locks.get(index)
        if shown == "fight":
            return {"moves": [{"move": "Fight", "id": shown}]}
        if locked and rules.lock_is_doubtful(self.state, mon):  # The player was told; the log shows it later.
            locked = shown or ""
            self.exact &= shown is not None
        if locked and (index in self.point.answers or self.point.deeds.get(index, locked) != locked):
            locked, self.amended = "", True  # Something that the log does not show has freed it.
        if locked:
            name = "Recharge" if locked == "recharge" else self.state.dex.move(locked).name
            return {"moves": [{"move": name, "id": locked}], "trapped": True}
        slot: dict[str, Any] = {"moves": self.moves(mon)}
        last, foes = mon is self.side.active[-1], self.state.foe.active
        self.add_imprison(slot, foes, last)
        if rules.may_be_trapped(self.state, mon, foes, self.tracker.hidden_abilities):
            self.add_trapping(slot, mon, last and self.state.header.generation > 3)
        exhausted = all(map(_is_disabled, slot["moves"]))
        if exhausted or (shown == "struggle" and not mon.move_slot(shown)):
            self.exact &= exhausted
            slot["moves"] = [
                {"move": "Struggle", "id": "struggle", "target": "randomNormal", "disabled": False}
            ]
        else:
            self.add_gimmicks(slot, mon)
        return slot

    def moves(self, mon: Pokemon) -> list[dict[str, Any]]:
        state, item = self.state, self.state.working_item(mon)
        moves, hindered = [], rules.is_hindered(state, mon, item)
        for slot in mon.moves:
            move = slot.move
            if not move.number or 0 < slot.pp <= mon.pp_doubt:
                self.exact = False
            plain = move.id not in rules.CONDITIONAL_MOVES
            moves.append(
                {
                    "move": move.name,
                    "id": move.id,
                    "pp": slot.pp,
                    "maxpp": slot.max_pp,
                    "target": move.target if plain else rules.target_type(mon, move),
                    "disabled": rules.is_disabled(state, mon, item, slot)
                    if hindered or not plain
                    else slot.pp <= 0,
                }
            )
        if not mon.moves_complete:
            held = item and state.dex.item(item).kind == "choice" and "dynamax" not in mon.stay.volatiles
            excluded = bool(mon.stay.volatiles.get("encore") or (held and mon.stay.first_move))
            unseen = {"move": UNKNOWN, "id": UNKNOWN, "target": UNKNOWN, "disabled": excluded}
            moves += [dict(unseen) for _ in range(MOVE_SLOTS - len(moves))]
        if mon.move_places != IN_ORDER:
            placed = dict(zip(mon.move_places, moves, strict=False))
            moves[:MOVE_SLOTS] = [placed[place] for place in sorted(placed)]
        # Generation 1 shows a sleeping, frozen or wrapped Pokemon one button or all, by simulator version.
        self.exact &= state.header.generation > 1 and not state.header.champions
        self.exact &= mon.moves_complete and mon.item is not None
        return moves

    def add_imprison(self, slot: dict[str, Any], foes: list[Pokemon], last: bool) -> None:
        for foe in foes:
            if "imprison" in foe.stay.volatiles:
                hidden = None if last or foe.moves_complete else self.tracker.hidden_set(foe)
                if last:  # The simulator keeps this from the last slot, which could otherwise take it back.
                    slot["maybeDisabled"] = slot["maybeLocked"] = True
                    return
                self.exact &= bool(hidden) or foe.moves_complete
                sealed = hidden.moves if hidden else [known.move.id for known in foe.moves]
                for move in slot["moves"]:
                    move["disabled"] |= move["id"] in sealed

    def add_trapping(self, slot: dict[str, Any], mon: Pokemon, last: bool) -> None:
        state, side = self.state, self.side
        if not any(member is None or member.hp for member in side.party[side.slots :]):
            return
        if rules.is_held(state, mon):
            slot["trapped"] = True
            return
        for foe in state.foe.active:
            hidden = self.tracker.hidden_set(foe) if foe.ability is None else None
            ability = state.working_ability(foe, hidden.ability if hidden else foe.ability)
            traps = rules.ability_traps(state, ability, mon)
            may_trap = traps or any(rules.ability_traps(state, a, mon) for a in foe.species.abilities)
            if may_trap and last:
                slot["maybeTrapped"] = True
            elif may_trap and (ability is None or self.tracker.may_be_disguised(state.foe)):
                self.exact = False
            elif traps:
                slot["trapped"] = True

    def add_gimmicks(self, slot: dict[str, Any], mon: Pokemon) -> None:
        unused = self.state.header.gimmicks - self.side.gimmicks_used
        if not unused and "dynamax" not in mon.stay.volatiles:
            return
        item, forme = self.state.dex.item(mon.item or ""), mon.lasting_species
        stone = item.kind == "mega" and (forme.id in item.users or forme.family in item.users)
        if "mega" in unused and (stone or self.may_mega_without_stone(mon)):
            slot["canMegaEvo"] = True
        fused = forme.id in ("necrozmaduskmane", "necrozmadawnwings")
        if "ultra" in unused and fused and mon.item in (None, "ultranecroziumz"):
            slot["canUltraBurst"] = True
        if "zmove" in unused and (mon.item is None or item.kind == "z"):
            z_moves = [self.z_move(mon, move) for move in slot["moves"]]
            if any(z_moves):
                slot["canZMove"] = z_moves
        excluded = stone or item.kind == "z"
        if "dynamax" in unused and not excluded and "nodynamax" not in mon.species.traits:
            slot["canDynamax"] = True
        if "canDynamax" in slot or "dynamax" in mon.stay.volatiles:
            slot["maxMoves"] = {"maxMoves": [self.max_move(mon, move) for move in slot["moves"]]}
        copy_of_special = mon.species is not forme and mon.species.family in ("ogerpon", "terapagos")
        if "terastallize" in unused and not excluded and not copy_of_special:
            slot["canTerastallize"] = (mon.tera_type or UNKNOWN).title()
            self.exact &= mon.tera_type is not None

    def may_mega_without_stone(self, mon: Pokemon) -> bool:
        if mon.lasting_species.id == "rayquaza":
            able = not mon.moves_complete or mon.move_slot("dragonascent") is not None
            allowed = "megarayquazaclause" not in self.state.header.rules
            return able and allowed and self.state.dex.item(mon.item or "").kind != "z"
        return mon.item is None and ("mega" in mon.species.traits or not mon.species.number)

    def z_move(self, mon: Pokemon, offered: dict[str, Any]) -> dict[str, Any] | None:
        dex = self.state.dex
        move, crystal = dex.move(offered["id"]), dex.item(mon.item or "")
        if mon.item is None or not move.number:
            return {"move": UNKNOWN, "target": UNKNOWN}
        if not offered["pp"] or (crystal.users and mon.species.id not in crystal.users):
            return None
        if crystal.z_source != (move.id if crystal.z_move else move.type):
            return None
        if crystal.z_move:
            return {"move": dex.move(crystal.z_move).name, "target": dex.move(crystal.z_move).target}
        return {"move": f"Z-{move.name}", "target": move.target if move.category == "status" else "normal"}

    def max_move(self, mon: Pokemon, offered: dict[str, Any]) -> dict[str, Any]:
        move = self.state.dex.move(offered["id"])
        guard = move.category == "status"
        barred = mon.item == "assaultvest" or "taunt" in mon.stay.volatiles
        target = "self" if guard else "adjacentFoe" if move.number else UNKNOWN
        return {"move": move.id, "target": target, "disabled": offered.get("pp") == 0 or (guard and barred)}
