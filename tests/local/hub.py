"""Hugging Face's download routes on loopback."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee00" * 5
ROUTE = re.compile(r"/(?:api/models/)?(?P<repo>[^/]+/[^/?]+)(?:/resolve/\w+/(?P<file>[^?]+))?")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, route = self.server, ROUTE.match(self.path)
        repo, name = route.groups() if route else (None, None)
        if repo not in hub.repos:
            self.reply(404, b"", {"x-error-code": "RepoNotFound"})
        elif name is None:
            siblings = [{"rfilename": name} for name in hub.repos[repo]]
            self.reply(200, json.dumps({"id": repo, "sha": COMMIT, "siblings": siblings}).encode())
        elif hub.token and self.headers["authorization"] != f"Bearer {hub.token}":
            self.reply(401, b"", {"x-error-code": "GatedRepo"})
        else:
            body = hub.repos[repo][name]
            headers = {"etag": hashlib.sha256(body).hexdigest(), "x-repo-commit": COMMIT}
            self.reply(200, body, headers, name)

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body, headers=None, download=None):
        self.send_response(status)
        for name, value in {"content-length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        with suppress(OSError):
            self.wfile.write(body[:10])
            if download:
                self.server.downloads.append(download)
                self.server.flowing.wait()
            self.wfile.write(body[10:])

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """Serves `repos`, each a dict of file contents. A download stalls until `flowing` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.downloads, self.token = {}, [], None
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.flowing.set()
        self.shutdown()
        self.server_close()
