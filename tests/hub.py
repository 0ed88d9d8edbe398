"""A stand-in for the Hub, on loopback: it lists repositories and serves their files."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repositories, self.gated, self.requests = {}, set(), []
        self.flowing = threading.Event()
        self.flowing.set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def downloads(self):
        return [path for method, path in self.requests if method == "GET" and "/resolve/" in path]

    def handle_error(self, *_):
        """Clients are interrupted on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        hub.requests.append((self.command, path))
        repo, _, file = path.removeprefix("/api/models")[1:].partition("/resolve/main/")
        files = hub.repositories.get(repo)
        if files is None:
            self.answer(401, b"", {"X-Error-Code": "RepoNotFound"})
        elif not file:
            info = {"id": repo, "siblings": [{"rfilename": name} for name in files]}
            self.answer(200, json.dumps(info).encode())
        elif repo in hub.gated:
            self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        else:
            etag = hashlib.sha256(files[file]).hexdigest()
            self.answer(200, files[file], {"ETag": f'"{etag}"', "X-Repo-Commit": "a" * 40})

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:2000])
            if len(body) > 2000:
                self.server.flowing.wait(60)
            self.wfile.write(body[2000:])

    def log_message(self, *_):
        pass
