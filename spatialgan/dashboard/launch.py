"""Starting the server from any folder."""

import os
from pathlib import Path

from spatialgan.errors import SpatialGanError


def app_script() -> Path:
    """Inside the package when it was installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    shipped = package / "site" / "app.py"
    return shipped if shipped.is_file() else package.parent / "app.py"


def launch(port: int | None, serve: str | None, address: str | None) -> None:
    from streamlit.web import cli

    if address and not serve:
        raise SpatialGanError(
            "--address opens the dashboard to others, so it needs --serve with the host name they will use."
        )
    options = ["--server.port", str(port)] if port else []
    if serve:
        os.environ["SPATIALGAN_SHARED"] = "1"
        options += [
            "--server.address",
            address or "0.0.0.0",
            "--server.allowedHosts",
            serve,
            "--server.headless",
            "true",
        ]
        options += ["--browser.serverAddress", serve, "--client.showErrorDetails", "none"]
    cli.main(["run", str(app_script()), *options], "streamlit")
