"""`sepsi keys`."""

from typing import Annotated, Literal

import typer

from sepsi.cli.console import note, print_table
from sepsi.cli.database import connected

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[
        str, typer.Argument(help="Who or what will use it; the audit trail shows this.")
    ],
    role: Annotated[
        Literal["notifier", "reader", "clinician", "admin"],
        typer.Option(
            case_sensitive=False,
            help="A clinician can also act on alerts. A notifier can only ask for a pull.",
        ),
    ] = "reader",
) -> None:
    """Create a key and print it. Only its hash is kept."""
    from sepsi.store.keys import create_key

    with connected() as connection:
        typer.echo(create_key(connection, name, role))
    note(f"Created a {role} key for {name}. It cannot be shown again.")


@app.command("list")
def list_() -> None:
    """List the keys, without their secrets."""
    from sepsi.store.keys import list_keys

    with connected() as connection:
        keys = list_keys(connection)
    print_table(
        ["name", "role", "created", "revoked", "suspended"],
        [
            (
                key.name,
                key.role,
                f"{key.created_at:%F}",
                f"{key.revoked_at:%F}" if key.revoked_at else "",
                "yes" if key.suspended else "",
            )
            for key in keys
        ],
    )


@app.command()
def revoke(name: str) -> None:
    """Revoke a key at once."""
    from sepsi.store.keys import revoke_key

    with connected() as connection:
        revoke_key(connection, name)
    note(f"Revoked {name}.")


@app.command()
def reinstate(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Let suspended keys work again, as after a restore."""
    from sepsi.store.keys import reinstate_key

    with connected() as connection, connection.transaction():
        for name in names:
            reinstate_key(connection, name)
    note(f"Reinstated {', '.join(names)}.")


@app.command()
def suspend() -> None:
    """Suspend every key and end every session."""
    from sepsi.store.keys import suspend_keys

    with connected() as connection:
        suspend_keys(connection)
    note("Suspended every key. `sepsi keys reinstate NAME` lets one work again.")
