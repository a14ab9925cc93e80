"""`sepsi sources`."""

from typing import Annotated

import typer

from sepsi.cli.console import note
from sepsi.cli.database import ACTOR, connected
from sepsi.errors import NotFoundError

app = typer.Typer(help="Manage the sources of data.", no_args_is_help=True)


@app.command("confirm-move")
def confirm_move(
    name: Annotated[
        str, typer.Argument(help="The source; `default` for SEPSI_FHIR_URL.")
    ] = "default",
) -> None:
    """Accept a source's new address.

    Do so only if it is the same server, with the same patient ids.
    """
    from sepsi.cli.environment import read_settings
    from sepsi.sources.source import configured_sources
    from sepsi.store.access import audit
    from sepsi.store.record import servers, sources

    known = {n: s.address for n, s in configured_sources(read_settings()).items() if s.address}
    if name not in known:
        raise NotFoundError(
            f"There is no source {name}. Configured: {', '.join(known) or 'none'}. "
            "Run this with the service's settings."
        )
    with connected() as db, sources.only_cycle(db, name), db.transaction():
        before = servers.load_server(db, name).address or "an unknown address"
        servers.move_server(db, name, known[name])
        move = f"{name} from {before} to {known[name]}"
        audit.record(db, ACTOR, "confirm_move", detail=move)
        sources.request_pull(db, name)
    note(f"Moved {move}. The next pull reads every current stay again.")
