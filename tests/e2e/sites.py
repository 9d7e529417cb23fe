"""Web servers on loopback, for sandboxes to reach through the proxy."""

import contextlib
import http.server
import ssl
import subprocess
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append(self)
        self.server.serve(self)

    do_POST = do_HEAD = do_GET

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Clients hang up in the middle of an answer on purpose."""


@contextlib.contextmanager
def serving(serve, certificate=None):
    """Yields a server that calls serve(handler). It has `place`, `url`, and requests `seen`."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.serve, server.seen = serve, []
        server.place = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if certificate else 'http'}://{server.place}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_certificate(folder, name="site", authority=None):
    """One for 127.0.0.1 and *.example.test. Unless another signs it, it is its own authority."""
    path = folder / f"{name}.pem"
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"
    names = "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1,DNS:*.example.test"
    files = "-out", path, "-keyout", path.with_suffix(".key")
    if authority:
        files += "-CA", authority, "-CAkey", authority.with_suffix(".key")
    subprocess.run(
        ["openssl", "req", "-x509", *key, *names, *files], check=True, capture_output=True
    )
    return path
