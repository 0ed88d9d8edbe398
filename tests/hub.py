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
        self.broken = set()
        """Files whose next download stops halfway."""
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
        elif repo in hub.gated or file in hub.gated:
            self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        else:
            etag = hashlib.sha256(files[file]).hexdigest()
            self.send_file(file, files[file], {"ETag": f'"{etag}"', "X-Repo-Commit": "a" * 40})

    def send_file(self, name, data, headers):
        if start := int(self.headers.get("Range", "bytes=0-")[6:-1]):
            self.server.requests.append(("RANGE", name))
            self.answer(206, data[start:], headers)
        elif self.command == "GET" and name in self.server.broken:
            self.server.broken.remove(name)
            self.answer(200, data[: len(data) // 2], headers | {"Content-Length": len(data)})
        else:
            self.answer(200, data, headers)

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
