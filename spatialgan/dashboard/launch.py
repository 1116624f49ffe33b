"""Starting the server from any folder."""

import gc
import math
import os
from pathlib import Path

from spatialgan import limits
from spatialgan.errors import SpatialGanError


def app_script() -> Path:
    """Inside the package when it was installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    shipped = package / "site" / "app.py"
    return shipped if shipped.is_file() else package.parent / "app.py"


def launch(port: int | None, serve: str | None, address: str | None, quota: float | None = None) -> None:
    gc.disable()  # until the server has warmed up
    from streamlit.web import cli

    from spatialgan.dashboard.access import DEFAULT_QUOTA_GB

    if address and not serve:
        raise SpatialGanError(
            "--address opens the dashboard to others, so it needs --serve with the host name they will use."
        )
    if quota is not None and not serve:
        raise SpatialGanError("--quota bounds each visitor of a served dashboard, so it needs --serve.")
    options = ["--server.port", str(port)] if port else []
    if serve:
        os.environ["SPATIALGAN_SHARED"] = "1"
        gigabytes = DEFAULT_QUOTA_GB if quota is None else quota
        os.environ["SPATIALGAN_QUOTA"] = str(gigabytes)
        # An upload is held in memory before the quota can refuse it.
        options += ["--server.maxUploadSize", str(min(math.ceil(1000 * gigabytes), limits.MODEL_BYTES // 2**20))]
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
