"""`sepsi keys`."""

from typing import Annotated, Literal

import typer

from sepsi.cli.console import note, print_table
from sepsi.cli.database import ACTOR, connected

app = typer.Typer(help="Create, list, rotate and revoke API keys.", no_args_is_help=True)

KeyName = Annotated[str, typer.Argument(help="The key's name, as listed.")]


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
    person: Annotated[
        str | None,
        typer.Option(help="Who holds it, or another key of theirs. A person is one reviewer."),
    ] = None,
) -> None:
    """Create a key and print it. It is shown once; only its SHA-256 hash is kept."""
    from sepsi.store.access import keys, people

    with connected() as connection, connection.transaction():
        key = keys.create_key(connection, name, role)
        if person is not None:
            people.tie(connection, person, [name])
    typer.echo(key)
    note(f"Created the {role} key for {name}. It cannot be shown again.")


@app.command()
def rotate(name: KeyName) -> None:
    """Replace a key at once. The new one is printed; its name, role and person stay."""
    from sepsi.store.access.keys import rotate_key

    with connected() as connection:
        typer.echo(rotate_key(connection, name))
    note(f"Replaced the key of {name}. The new one cannot be shown again.")


@app.command()
def tie(
    person: Annotated[str, typer.Argument(help="A name for the person, or one of their keys.")],
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME...", help="Keys, or accounts as the audit page shows them."),
    ],
) -> None:
    """Tie keys and accounts to a person. They count as one reviewer."""
    from sepsi.store.access import audit, people

    with connected() as connection, connection.transaction():
        person = people.tie(connection, person, names)
        audit.record(connection, ACTOR, "tie", detail=f"{', '.join(names)} to {person}")
        twice = ", ".join(map(str, people.labelled_twice(connection, person)))
    note(f"Tied {', '.join(names)} to {person}.")
    if twice:
        note(f"Delete these reviews, which that person labelled more than once: {twice}.")


@app.command("list")
def list_() -> None:
    """List the keys' names, roles, dates and people."""
    from sepsi.store.access.keys import list_keys
    from sepsi.store.access.people import holder

    with connected() as connection:
        keys = [(key, holder(connection, f"key:{key.name}")) for key in list_keys(connection)]
    print_table(
        ["name", "role", "created", "revoked", "suspended", "person"],
        [
            (
                key.name,
                key.role,
                f"{key.created_at:%F}",
                f"{key.revoked_at:%F}" if key.revoked_at else "",
                "yes" if key.suspended else "",
                "" if person == key.name else person,
            )
            for key, person in keys
        ],
    )


@app.command()
def revoke(name: KeyName) -> None:
    """Revoke a key at once. Its sessions end too, on every replica."""
    from sepsi.store.access.keys import revoke_key

    with connected() as connection:
        revoke_key(connection, name)
    note(f"Revoked {name}.")


@app.command()
def reinstate(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="The keys' names.")],
) -> None:
    """Let suspended keys work again, as after a restore."""
    from sepsi.store.access.keys import reinstate_key

    with connected() as connection, connection.transaction():
        for name in names:
            reinstate_key(connection, name)
    note(f"Reinstated {', '.join(names)}.")


@app.command()
def suspend() -> None:
    """Suspend every key and end every session."""
    from sepsi.store.access.keys import suspend_keys

    with connected() as connection:
        suspend_keys(connection)
    note("Suspended every key. `sepsi keys reinstate NAME` lets one work again.")
