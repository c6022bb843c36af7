"""`robotd reload`."""

import sys

import typer

from robotd.cli.options import StateDir
from robotd.daemon.control_client import connect
from robotd.logs import printable

# A Pi may have gigabytes of weights to read back from an SD card.
PATIENCE_S = 600.0


def command(state_dir: StateDir = None) -> None:
    """Make the running daemon take up its edited config. Unchanged demons keep what they learned."""
    with connect(state_dir, PATIENCE_S) as daemon:
        reply = daemon.ask("reload")
    if "rejected" in reply:
        print(printable(f"robotd: {reply['rejected']} The old config runs on."), file=sys.stderr)
        raise typer.Exit(reply["exit_status"])
    done, *remarks = reply["events"]
    counts = "{kept:,} kept, {restored:,} restored, {fresh:,} fresh, {removed:,} removed".format(**done)
    print(printable(f"Reloaded {done['config']}. Demons: {counts}."))
    for remark in remarks:
        names = f" ({', '.join(remark['names'])})" if "names" in remark else ""
        print(printable(f"{remark['message'].rstrip('.')}{names}."))
