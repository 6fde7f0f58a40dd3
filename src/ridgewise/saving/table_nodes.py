"""The nodes that say how a table is read and encoded, and their migration from format 1."""

from typing import Any

from ridgewise.tables.columns import Column
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.numbers import Scaling

TABLE_NODES: dict[str, tuple[type, str]] = {
    "encoding": (Encoding, "columns: [column], scaling: scaling, named: flag, level_codes: flag"),
    "column": (
        Column,
        "name: text, kind: text, description: text, scaled: flag, flagged: flag, origin: number, "
        "form: text|null, zone: text|null, cycles: [text], levels: [text], vectors: matrix|null, "
        "extras: [text], axis: text|null, had_gaps: flag",
    ),
    "scaling": (Scaling, "centre: vector, scale: vector, knee: vector"),
}


def encoding_of_version_1(encoder: dict[str, Any], table_schema: dict[str, Any] | None) -> Encoding:
    """From the attributes of a format 1 encoder, whose columns and scaling are attributes too."""
    return Encoding(
        columns=[
            Column(**column, had_gaps=column["description"].endswith(" missing"))
            for column in encoder["columns_"]
        ],
        scaling=Scaling(**encoder["scaling_"]),
        named="feature_names_in_" in encoder,
    )
