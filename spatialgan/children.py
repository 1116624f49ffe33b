"""Starting one of our modules in a process of its own."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any


def child_command(module: str, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. `-P` keeps the working folder, which may hold anything, off the import path."""
    environment, home = dict(os.environ), Path(__file__).parents[1]
    if (home / "app.py").is_file():  # a checkout, which need not be installed
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))
    return [sys.executable, "-P", "-m", module, *arguments], environment


def start_child(module: str, *arguments: str, **options: Any) -> int:
    """Start a module that nobody waits for, and return its process number. `options` go to `Popen`."""
    command, environment = child_command(module, *arguments)
    child = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, **options)
    threading.Thread(target=child.wait, daemon=True).start()  # or it would linger as a zombie
    return child.pid


def give_way() -> None:
    """Lower this process's priority, so that the pages stay quick beside it."""
    if hasattr(os, "nice"):
        os.nice(10)
