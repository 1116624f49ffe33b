"""A bound on the disk space that one visitor's folder may take."""

import os
import time
from contextlib import suppress
from pathlib import Path

from spatialgan.errors import OutputError
from spatialgan.records import Progress, Result

SECONDS_BETWEEN_LOOKS = 1.0


def size_of(folder: Path) -> int:
    """In bytes. Jobs may be writing and deleting meanwhile."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = Path(parent, name).lstat()
                sizes[status.st_ino] = status.st_size  # an edited data set shares files with its earlier version
    return sum(sizes.values())


def in_words(size: float) -> str:
    return (
        f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"
    )


class Quota(Result):
    folder: Path
    limit: int | None = None  # bytes

    def require_room(self, more: int = 0) -> None:
        if self.limit is not None and (size := size_of(self.folder) + more) > self.limit:
            raise OutputError(
                f"Your workspace would take {in_words(size)}, past its quota of {in_words(self.limit)}; "
                "remove something on the Workspace page and empty the bin."
            )

    def guarding(self, progress: Progress) -> Progress:
        """Ends the work that reports to it once the quota is passed."""
        looked = -SECONDS_BETWEEN_LOOKS

        def report(share: float, doing: str) -> None:
            nonlocal looked
            if time.monotonic() - looked >= SECONDS_BETWEEN_LOOKS:
                self.require_room()
                looked = time.monotonic()
            progress(share, doing)

        return report
