"""A format number beside each packed value, and plain columns for what is asked of an hour."""

import json

from alembic import op

revision = "0003"
down_revision = "0002"

# A score row of format 1 is float32s, then bytes, of which the last two are these.
STATUS = "(ARRAY['ok', 'limited', 'stale', 'withheld'])[get_byte(data, length(data) - 2) + 1]"
CHILD = "get_byte(data, length(data) - 1) = 1"


def upgrade() -> None:
    for table in ("measurements", "windows", "scores"):
        op.execute(f"ALTER TABLE {table} ADD format smallint NOT NULL DEFAULT 1")
    op.execute("ALTER TABLE scores ADD child boolean, ADD status text, ADD risk double precision")
    # Unlike an UPDATE, this leaves no dead copy of every row behind.
    op.execute(
        f"""ALTER TABLE scores
            ALTER child TYPE boolean USING {CHILD}, ALTER child SET NOT NULL,
            ALTER status TYPE text USING {STATUS}, ALTER status SET NOT NULL,
            ALTER risk TYPE double precision USING {_risk()}"""
    )


def _risk() -> str:
    """The value of the adults' lead model, wherever each layout has it."""
    cases = []
    for id, body in op.get_bind().exec_driver_sql("SELECT id, body FROM layouts"):
        offset = 0
        for definition, components in json.loads(body)["scores"]:
            if definition["leads"] and definition["population"] == "adults":
                cases.append(f"WHEN {id} THEN {_probability(offset)}")
            offset += 4 * (2 + len(components))
    return f"CASE layout {' '.join(cases)} END" if cases else "NULL"


def _probability(offset: int) -> str:
    """A little-endian float32 from 0 to 1, to six decimals; NULL for NaN."""
    low, middle, high, top = (f"get_byte(data, {offset + at})" for at in range(4))
    exponent = f"nullif(({top} & 127) * 2 + {high} / 128, 255)"
    significand = f"(({high} | 128) * 65536 + {middle} * 256 + {low})"
    return f"round({significand} * 2::float8 ^ ({exponent} - 150) * 1e6::float8) / 1e6::float8"
