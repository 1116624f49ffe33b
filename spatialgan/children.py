"""The command that starts one of our modules in a process of its own."""

import os
import sys
from pathlib import Path


def child_command(module: str, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. `-P` keeps the working folder, which may hold anything, off the import path."""
    environment, home = dict(os.environ), Path(__file__).parents[1]
    if (home / "app.py").is_file():  # a checkout, which need not be installed
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))
    return [sys.executable, "-P", "-m", module, *arguments], environment
