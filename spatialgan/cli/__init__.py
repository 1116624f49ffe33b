"""The `spatialgan` command. Each command imports what it needs when it runs, so that help answers at once."""

import io
import sys

from spatialgan.cli.commands import commands
from spatialgan.errors import SpatialGanError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack the verdicts' symbols
    try:
        commands(prog_name="spatialgan")
    except (SpatialGanError, OSError) as error:
        from spatialgan.cli.terminal import note

        note(f"Error: {error}")
        sys.exit(2)
