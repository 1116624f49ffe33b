"""A TLS proxy and an OpenID Connect provider, both on loopback, to put around a served dashboard."""

import asyncio
import datetime
import json
import socket
import ssl
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from joserfc import jwk, jwt


@contextmanager
def running(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def self_signed(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1))
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


async def copy(reader, writer):
    with closing(writer), suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()


@contextmanager
def tls_proxy(folder):
    """Listens on its `port`, and passes each request to the port in its `behind`, on a connection of its own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(self_signed(folder / "proxy.pem"))
    listener = socket.create_server(("127.0.0.1", 0))
    proxy, stopping = SimpleNamespace(port=listener.getsockname()[1]), threading.Event()

    async def forward(from_client, to_client):
        with closing(to_client), suppress(OSError, EOFError, asyncio.CancelledError):
            head = (await from_client.readuntil(b"\r\n\r\n")).replace(b": keep-alive", b": close")
            from_server, to_server = await asyncio.open_connection("127.0.0.1", proxy.behind)
            to_server.write(head.replace(b"\r\n", b"\r\nX-Forwarded-Proto: https\r\n", 1))
            await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))

    async def serve():
        with closing(await asyncio.start_server(forward, sock=listener, ssl=context)):
            await asyncio.to_thread(stopping.wait)

    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    try:
        yield proxy
    finally:
        stopping.set()


def login_provider():
    """Logs everybody in as the person in its `person`."""
    key = jwk.RSAKey.generate_key(2048, {"kid": "test"})

    class Provider(BaseHTTPRequestHandler):
        def answer(self, content=None, location=None):
            self.send_response(302 if location else 200)
            self.send_header(*(("Location", location) if location else ("Content-Type", "application/json")))
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def do_GET(self):
            url, issuer = urlsplit(self.path), f"http://127.0.0.1:{self.server.server_port}"
            if url.path == "/authorize":
                asked = dict(parse_qsl(url.query))
                back = urlencode({"code": asked["nonce"], "state": asked["state"]})
                self.answer(location=f"{asked['redirect_uri']}?{back}")
            elif url.path == "/keys":
                self.answer({"keys": [key.as_dict(private=False)]})
            else:
                ends = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
                self.answer({"issuer": issuer} | {name: f"{issuer}/{path}" for name, path in ends.items()})

        def do_POST(self):
            nonce = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))["code"]
            now, issuer = int(time.time()), f"http://127.0.0.1:{self.server.server_port}"
            claims = {"iss": issuer, "sub": self.server.person, "aud": "client", "iat": now, "exp": now + 600}
            token = jwt.encode({"alg": "RS256", "kid": "test"}, claims | {"nonce": nonce}, key)
            self.answer({"access_token": "unused", "token_type": "Bearer", "id_token": token})

        def log_message(self, *arguments):
            pass

    return running(ThreadingHTTPServer(("127.0.0.1", 0), Provider))
