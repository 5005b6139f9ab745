"""Which action space a battle belongs to, and the schema that describes its episodes."""

from functools import lru_cache

from rlkit_converters.showdown.choices.codec import CODECS, DOUBLES, SINGLES, VGC, ActionCodec
from rlkit_converters.showdown.dex import LATEST_GENERATION, load_dex
from rlkit_converters.showdown.features.blocks import POSITIONS
from rlkit_converters.showdown.features.embedder import Embedder, load_embedder
from rlkit_converters.showdown.labels import MOVE_ORDERS
from rlkit_converters.showdown.parsing.choice_strings import DECISION_KINDS
from rlkit_converters.showdown.parsing.record import BattleRecord
from rlkit_data.errors import FormatError
from rlkit_schemas import Discrete, FieldSpec, Schema

_PREFIX = "showdown-"
_BEYOND_MDBO = frozenset({"-mega", "-burst", "-zpower", "-candynamax"})
_ADVICE = (
    "One dataset has one action space and one list of features. Give the --features and --action-space that "
    "it was made with, choose battles with --format, or make another dataset."
)


def choose_codec(record: BattleRecord) -> ActionCodec:
    """MDBO's numbering wherever it can say everything: generation 9 doubles with four Pokemon picked."""
    header = record.header
    if header.slots == 1:
        return SINGLES
    plain = header.generation == LATEST_GENERATION and header.gimmicks <= {"terastallize"}
    if plain and header.picks == 4 and _BEYOND_MDBO.isdisjoint(record.kinds):
        return VGC
    return DOUBLES


def codec_of(schema: Schema) -> ActionCodec:
    """The codec of a battle dataset, or of a policy trained on one."""
    if schema.hints.get("action_space") not in CODECS:
        raise FormatError(
            f"schema '{schema.name}' is not one of Showdown battles. Convert battle logs first."
        )
    return CODECS[schema.hints["action_space"]]


def embedder_of(schema: Schema) -> Embedder:
    """The embedder of a battle dataset, or of a policy trained on one."""
    return load_embedder(schema.fields["states"].feature_names or ())


@lru_cache(maxsize=16)
def battle_schema(codec: ActionCodec, embedder: Embedder) -> Schema:
    dex, feature_names = load_dex(), embedder.feature_names
    hints = {
        "action_space": codec.name,
        "slots": codec.slots,
        "slot_options": [str(option) for option in codec.options],
        "preview_offset": codec.preview_offset,
        "previews": ["".join(POSITIONS[position - 1] for position in preview) for preview in codec.previews],
        "decision_kinds": list(DECISION_KINDS),
        "move_orders": ["".join(map(str, order)) for order in MOVE_ORDERS],
        # Features that end like this are categories from -1 up to this number, not quantities.
        "categories": {
            "species_id": len(dex.all_species),
            "item_id": len(dex.all_items),
            "ability_id": len(dex.ability_numbers),
            "move_id": len(dex.all_moves),
        },
        "split_by": "battle",
        "mismatch_advice": _ADVICE,
    }
    names = tuple(codec.decode(action) for action in range(codec.size)) if codec is SINGLES else None
    states = FieldSpec("float32", (len(feature_names),), feature_names=feature_names)
    return Schema({"states": states}, Discrete(codec.size, names=names), _PREFIX + codec.name, hints)
