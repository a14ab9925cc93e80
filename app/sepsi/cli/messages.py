"""`sepsi messages`."""

import sys
from typing import Annotated

import typer

from sepsi.cli.console import SiteOption, note, print_table
from sepsi.cli.database import ACTOR, connected
from sepsi.cli.environment import checked_settings
from sepsi.errors import ConfigurationError, NotFoundError
from sepsi.runtime.words import counted

app = typer.Typer(help="See and replay a feed's refused messages.", no_args_is_help=True)


@app.command()
def refused() -> None:
    """Count the refused messages by reason."""
    from sepsi.runtime.clock import to_iso
    from sepsi.store.record import messages

    by_reason: dict[tuple[str, str], list[messages.Refused]] = {}
    with connected() as db:
        for each in messages.refused(db):
            by_reason.setdefault((each.source, each.reason), []).append(each)
    if not by_reason:
        note("No refused message is kept.")
        return
    print_table(
        ["source", "messages", "latest", "received", "reason"],
        [
            [source, f"{len(own):,}", str(own[-1].number), to_iso(own[-1].received_at), reason]
            for (source, reason), own in by_reason.items()
        ],
    )


@app.command()
def show(number: Annotated[int, typer.Argument(min=1, max=2**62, help="From `refused`.")]) -> None:
    """Print a refused message. It holds patient data."""
    from sepsi.store.access import audit
    from sepsi.store.record import messages

    with connected() as db:
        if not (body := messages.refused_body(db, number)):
            raise NotFoundError(f"No refused message {number} is kept.")
        audit.record(db, ACTOR, "read_message", detail=str(number))
    if sys.stdout.isatty():
        for line in body.decode(errors="replace").splitlines():
            typer.echo("".join(filter(str.isprintable, line)))
    else:
        typer.echo(body)


@app.command()
def replay(site: SiteOption = None) -> None:
    """Try the refused messages again, after a fix."""
    from sepsi.monitor.feed import inbox
    from sepsi.sources.feed import configured_feeds
    from sepsi.store.access import audit

    if not (feeds := configured_feeds(checked_settings(site=site))):
        raise ConfigurationError("There is no feed. Run this with the service's settings.")
    with connected() as db:
        for name, feed in feeds.items():
            taken, left = inbox.replay(db, name, feed)
            audit.record(db, ACTOR, "replay_messages", detail=f"{name}: {taken}")
            typer.echo(f"{name}: {counted(taken, 'message')} taken, {left:,} still refused.")
