"""A served dashboard: its door, its quota and its share links."""

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from benchmarks.browser import dashboard, go_to, press, settle, upload
from spatialgan.dashboard import access, server, shares
from spatialgan.errors import OutputError
from spatialgan.gan.loop import train
from spatialgan.records import no_progress
from spatialgan.workflows import quota
from tests.browsing import IN_BROWSER, browser, enter, says, share_link, visit  # noqa: F401
from tests.making import export_town_process, write_toml
from tests.serving import login_provider, tls_proxy


@pytest.fixture
def client(monkeypatch):
    async def greet(socket):
        await socket.accept()
        await socket.send_text("inside")

    monkeypatch.setenv("SPATIALGAN_SHARED", "1")
    page = Route("/{page:path}", lambda _: HTMLResponse("inside"), methods=["GET", "PUT"])
    return TestClient(Starlette(routes=[page, WebSocketRoute("/stream", greet)], middleware=server.MIDDLEWARE))


def test_by_default_only_the_token_opens_a_served_dashboard(client):
    for path in ("/", "/media/x.tif", "/?token=wrong", "/?token=é", "/?share=" + "a" * 32):
        assert client.get(path).status_code == 403
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/stream"):
        pass
    opened = client.get(f"/triage?folder=a&token={access.token()}")
    assert (opened.text, str(opened.url)) == ("inside", "http://testserver/triage?folder=a")
    assert access.token() not in client.cookies.values() and access.VISITOR in client.cookies
    with client.websocket_connect("/stream") as socket:
        assert socket.receive_text() == "inside"


def test_a_guest_reads_until_the_link_is_revoked_and_never_uploads(client, tmp_path):
    token = shares.Share(owner=tmp_path, shown={}, view={}).save()
    assert client.get(f"/?share={token}").text == client.get("/static/app.js").text == "inside"
    assert client.put("/_stcore/upload_file/a/b").status_code == 403
    shares.revoke(token)
    assert client.get("/static/app.js").status_code == 403


def test_a_run_that_passes_the_quota_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(quota, "SECONDS_BETWEEN_LOOKS", 0)
    guard = quota.Quota(folder=tmp_path, limit=10).guarding(no_progress)
    with pytest.raises(OutputError, match="past its quota"):
        train("demo", tmp_path / "run", steps=100_000, progress=guard)


def fetched(page, button):
    """Chromium's own downloads refuse the proxy's self-signed certificate, so the page fetches the same address."""
    with page.expect_download() as started:
        button.click()
    return page.evaluate("url => fetch(url).then(answer => answer.text())", started.value.url)


@IN_BROWSER
def test_a_team_behind_a_tls_proxy(visit, tmp_path, monkeypatch):  # noqa: F811
    folder, workspace = tmp_path / "checkpoints", tmp_path / "workspace"
    for each in (folder, workspace / ".streamlit"):
        each.mkdir(parents=True)
    export_town_process(folder / "for_review.onnx")
    export_town_process(folder / "private.onnx", use=0.3)
    (folder / "private notes.docx").write_text("not for guests")
    large = [tmp_path / "large.onnx", tmp_path / "large.onnx.data"]
    for path in large:
        path.write_bytes(bytes(600_000))
    monkeypatch.setenv("SPATIALGAN_TOKEN", "our team")
    with tls_proxy(tmp_path) as proxy, login_provider() as provider:
        url = f"https://127.0.0.1:{proxy.port}"
        login = {"redirect_uri": f"{url}/oauth2callback", "cookie_secret": "x" * 40, "client_id": "client"}
        login |= {"client_secret": "secret", "server_metadata_url": f"http://127.0.0.1:{provider.server_port}/about"}
        write_toml(workspace / ".streamlit" / "secrets.toml", auth=login)

        def log_in(person):
            page, provider.person = visit(f"{url}/workspace"), person
            page.get_by_label("Access token").fill("our team")
            page.keyboard.press("Enter")
            page.get_by_role("button", name="Log in").click()
            says(page, "The output ignores")
            return page

        with dashboard(workspace, "--serve", "127.0.0.1", "--address", "127.0.0.1", "--quota", "0.001") as (plain, _):
            proxy.behind = int(plain.rsplit(":", 1)[1])
            owner = log_in("ada")
            ours = [cookie for cookie in owner.context.cookies() if cookie["name"].startswith("spatialgan")]
            assert ours and all(cookie["secure"] and cookie["httpOnly"] for cookie in ours)
            press(owner, "Add a model")
            assert owner.get_by_text("path on this machine").count() == 0
            upload(owner, "Model files", large)
            owner.get_by_role("button", name="Add", exact=True).click()
            expect(owner.get_by_text("past its quota of 1.0 MB")).to_be_visible()
            owner.keyboard.press("Escape")

            owner.goto(f"{url}/triage?folder=none")  # which leaves the examples undiagnosed
            press(owner, "Add a folder")
            upload(owner, "A folder of checkpoints", folder)
            press(owner, "Triage these 5 files")
            says(owner, "of 2 checkpoints")
            enter(owner, "Name contains", "review")
            guest = visit(share_link(owner, lists="1 model: upload: checkpoints/for_review.onnx."))
            expect(guest.get_by_text("read-only view")).to_be_visible()
            settle(guest)
            enter(guest, "Name contains", "")
            table = fetched(guest, guest.get_by_role("button", name="Table as CSV"))
            assert "for_review" in table and "private" not in table + guest.content()
            go_to(guest, "Diagnosis")
            expect(guest.locator(".st-key-chart-maps .main-svg").first).to_be_attached()
            assert "observed" not in fetched(guest, guest.locator(".st-key-csv-maps button").first)
            guest.goto(guest.url.replace("for_review", "private"))
            says(guest, "There is no model")
            guest.goto(f"{url}/workspace")
            expect(guest.get_by_text("needs the server's access token")).to_be_visible()

            colleague = log_in("grace")
            colleague.goto(f"{url}/?model=upload: checkpoints/private.onnx")
            says(colleague, "There is no model")
