"""A stand-in for the Hugging Face hub on loopback: the routes that the real clients call, and faults.

It refuses what passes the limits on the hub's pages "Storage limits" and "Rate limits", also those that are
only advice there.
"""

import base64
import hashlib
import json
import socket
import threading
from collections import Counter
from dataclasses import dataclass, field
from io import BytesIO

from flask import Flask, abort, jsonify, make_response, request, send_file
from werkzeug.serving import WSGIRequestHandler, make_server

NAME, URL = "lab/walks", "hf://datasets/lab/walks"
TOKEN = "hf_" + "standin" * 5
NO_OTHER_HOSTS = "datasets.config.USE_PARQUET_EXPORT = False"  # It has no environment variable.
REPO = "/datasets/<owner>/<name>"
PAGE = 1000  # entries of a listing


@dataclass
class Limits:
    """Those on requests are for someone without a login, until `Hub.wait`."""

    commit_files: int = 99
    files: int = 100_000
    folder_entries: int = 10_000
    resolves: int = 3000
    api_requests: int = 500
    commits: int = 128


@dataclass
class Repo:
    private: bool
    gated: bool = False
    commits: dict = field(default_factory=lambda: {"0" * 40: {".gitattributes": b""}})

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def add(self, files):
        self.commits[hashlib.sha1(repr((self.head, files)).encode()).hexdigest()] = files


class Hub:
    """`faults` maps a route's name to a function that is called first, and may answer instead.

    That of "committed" is called when a commit has landed.
    """

    def __init__(self):
        self.repos, self.blobs, self.faults, self.calls, self.received = {}, {}, {}, [], []
        self.limits, self.spent = Limits(), Counter()
        self._server = make_server("127.0.0.1", 0, _app(self), threaded=True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def variables(self, home):
        """The environment of a client that talks to this hub and to nobody else."""
        off = {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        folders = {"HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub")}
        return off | folders | {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "NO_PROXY": "127.0.0.1"}

    def wait(self):
        """Let the windows of the rate limits pass."""
        self.spent.clear()

    def spend(self, kind, message):
        self.spent[kind] += 1
        if self.spent[kind] > getattr(self.limits, kind):
            refuse(429, message=message)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def refuse(status, code="", message=""):
    abort(make_response(jsonify(error=message or code), status, {"X-Error-Code": code}))


def drop_connection():
    request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
    return ""


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


def _is_lfs(path):
    return not path.endswith((".json", ".md", ".skipped", ".gitattributes"))


def _entries(files):
    folders = {path[:at] for path in files for at, char in enumerate(path) if char == "/"}
    entries = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in sorted(folders)]
    for path, content in sorted(files.items()):
        entries.append({"type": "file", "path": path, "oid": _git_id(content), "size": len(content)})
        if _is_lfs(path):
            entries[-1]["lfs"] = {"oid": _etag(path, content), "size": len(content), "pointerSize": 130}
    return entries


def _etag(path, content):
    return hashlib.sha256(content).hexdigest() if _is_lfs(path) else _git_id(content)


def _git_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _app(hub):
    app = Flask(__name__)

    def authorised():
        return request.headers.get("Authorization") == f"Bearer {TOKEN}"

    def find(owner, name, revision="main"):
        repo = hub.repos.get(f"{owner}/{name}")
        if repo is None or (repo.private and not authorised()):
            refuse(404, "RepoNotFound")
        commit = repo.head if revision == "main" else revision
        return (repo, commit) if commit in repo.commits else refuse(404, "RevisionNotFound")

    @app.before_request
    def intercept():
        hub.calls.append(request.endpoint)
        if request.endpoint in ("create", "preupload", "batch", "commit") and not authorised():
            refuse(401, message="Invalid username or password.")
        if request.endpoint == "resolve":
            hub.spend("resolves", "You hit the quota of resolvers requests per 5 minutes period.")
        elif request.path.startswith("/api/"):
            hub.spend("api_requests", "You hit the quota of api requests per 5 minutes period.")
        return hub.faults.get(request.endpoint, lambda: None)()

    @app.post("/api/repos/create")
    def create():
        body = request.json
        name, private = f"{body['organization']}/{body['name']}", body.get("visibility") == "private"
        existed = name in hub.repos
        hub.repos.setdefault(name, Repo(private or bool(body.get("private"))))
        return {"url": f"{hub.url}/datasets/{name}"}, 409 if existed else 200

    @app.post("/api/validate-yaml")
    def validate():
        if "license: mine" in request.json["content"]:
            return {"errors": [{"message": '"license" must be one of the known ids'}]}, 400
        return {}

    @app.post(f"/api{REPO}/preupload/<revision>")
    def preupload(owner, name, revision):
        find(owner, name, revision)
        modes = {
            file["path"]: "lfs" if _is_lfs(file["path"]) else "regular" for file in request.json["files"]
        }
        return {
            "files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]
        }

    @app.post(f"{REPO}.git/info/lfs/objects/batch")
    def batch(owner, name):
        objects = json.loads(request.data)["objects"]
        for entry in objects:
            if entry["oid"] not in hub.blobs:
                entry["actions"] = {"upload": {"href": f"{hub.url}/lfs/{entry['oid']}"}}
        return {"objects": objects}

    @app.put("/lfs/<oid>")
    def upload(oid):
        assert hashlib.sha256(request.data).hexdigest() == oid
        hub.blobs[oid] = request.data
        return ""

    @app.post(f"/api{REPO}/commit/<revision>")
    def commit(owner, name, revision):
        repo, head = find(owner, name, revision)
        files, lines = dict(repo.files), request.data.splitlines()
        hub.spend("commits", "You have exceeded the rate limit for repository commits (128 per hour).")
        if len(lines) - 1 > hub.limits.commit_files:
            refuse(504, message="The commit timed out.")
        for line in map(json.loads, lines):
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", head) != head:
                refuse(412, message="A commit has happened since. Please refresh and try again.")
            elif kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                content = hub.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                files[value["path"]] = content
                hub.received.append(value["path"])
        folders = Counter(entry["path"].rpartition("/")[0] for entry in _entries(files))
        if len(files) > hub.limits.files or max(folders.values()) > hub.limits.folder_entries:
            refuse(400, message="Your push was rejected because it contains too many files.")
        repo.add(files)
        hub.faults.get("committed", lambda: None)()
        return {"commitUrl": f"{hub.url}/datasets/{owner}/{name}/commit/{repo.head}", "commitOid": repo.head}

    @app.get(f"/api{REPO}")
    @app.get(f"/api{REPO}/revision/<revision>")
    def info(owner, name, revision="main"):
        repo, commit = find(owner, name, revision)
        return {"id": f"{owner}/{name}", "sha": commit, "private": repo.private}

    @app.get(f"/api{REPO}/tree/<revision>")
    @app.get(f"/api{REPO}/tree/<revision>/<path:folder>")
    def tree(owner, name, revision, folder=""):
        repo, commit = find(owner, name, revision)
        prefix, deep = f"{folder}/" * bool(folder), request.args.get("recursive", "").lower() == "true"
        below = [entry for entry in _entries(repo.commits[commit]) if entry["path"].startswith(prefix)]
        below = [entry for entry in below if deep or "/" not in entry["path"][len(prefix) :]]
        start = int(request.args.get("cursor", 0))
        following = f'<{request.base_url}?recursive={deep}&cursor={start + PAGE}>; rel="next"'
        page = below[start : start + PAGE] or refuse(404, "EntryNotFound")
        return page, {"Link": following} if below[start + PAGE :] else {}

    @app.post(f"/api{REPO}/paths-info/<revision>")
    def paths_info(owner, name, revision):
        repo, commit = find(owner, name, revision)
        return [
            entry
            for entry in _entries(repo.commits[commit])
            if entry["path"] in request.form.getlist("paths")
        ]

    @app.get(f"{REPO}/resolve/<revision>/<path:path>")
    def resolve(owner, name, revision, path):
        repo, commit = find(owner, name, revision)
        if repo.gated:
            refuse(403, "GatedRepo", "Access to this dataset is restricted.")
        if (content := repo.commits[commit].get(path)) is None:
            return "", 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
        response = send_file(BytesIO(content), "application/octet-stream", etag=_etag(path, content))
        response.headers["X-Repo-Commit"] = commit
        return response

    return app
