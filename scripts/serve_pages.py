"""Serves the playground and the operator test page to this machine alone."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[1]
HOST = "127.0.0.1"
USUAL_PORT = 8417
HEADERS = {
    # Threads and high-resolution timers need cross-origin isolation.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src data:; media-src blob:"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
TYPES = {
    ".css": "text/css",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".wasm": "application/wasm",
}
PLAIN_BYTES = "application/octet-stream"


def files_in(folder: Path) -> list[str]:
    """The paths of the files in or under a folder, except hidden ones."""
    paths = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path.relative_to(folder).as_posix() for path in paths)


class Server(ThreadingHTTPServer):
    def __init__(self, port: int, package: Path, tests: Path | None) -> None:
        super().__init__((HOST, port), Handler)
        self.package = package
        self.tests = tests


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        # A browser hangs up when a run is stopped.
        with contextlib.suppress(ConnectionError):
            self.answer(unquote(urlsplit(self.path).path).split("/")[1:])

    def answer(self, parts: list[str]) -> None:
        tests = self.server.tests
        # Guards against DNS rebinding: another site could point its own name at this address, and
        # then read the folder.
        if self.headers.get("Host", "").partition(":")[0] not in (HOST, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif any(part.startswith(".") or "\\" in part for part in parts):
            self.send_error(HTTPStatus.NOT_FOUND)
        elif parts == ["tests.json"]:
            listing = json.dumps(tests and files_in(tests)).encode()
            self.start("application/json", len(listing))
            self.wfile.write(listing)
        elif parts[:1] == ["tests"] and tests:
            self.send_file(tests.joinpath(*parts[1:]), PLAIN_BYTES)
        elif parts[:1] == ["ferrule"]:
            self.send_file(self.server.package.joinpath(*parts[1:]))
        else:
            self.send_file(ROOT.joinpath("web/pages", *(parts if any(parts) else ["index.html"])))

    def send_file(self, path: Path, content_type: str = "") -> None:
        try:
            file = path.open("rb")
        except (OSError, ValueError):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        with file:
            self.start(content_type or TYPES.get(path.suffix, PLAIN_BYTES), path.stat().st_size)
            shutil.copyfileobj(file, self.wfile)

    def start(self, content_type: str, size: int) -> None:
        self.send_response(HTTPStatus.OK)
        for header in {**HEADERS, "Content-Type": content_type, "Content-Length": size}.items():
            self.send_header(header[0], str(header[1]))
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def find_package() -> Path:
    """$FERRULE_WEB_DIR, or else build/web, which is built if it is missing."""
    chosen = os.environ.get("FERRULE_WEB_DIR")
    package = Path(chosen) if chosen else ROOT / "build/web"
    if not (package / "ferrule.wasm").exists():
        if chosen:
            sys.exit(f"error: FERRULE_WEB_DIR is {chosen}, which has no ferrule.wasm")
        if subprocess.run([ROOT / "scripts/build-web"], check=False).returncode != 0:
            sys.exit("error: scripts/build-web failed, so there is no package to serve")
    return package


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/playground", description=__doc__)
    parser.add_argument(
        "--port", type=int, default=USUAL_PORT, help="0 for any free one (default: %(default)s)"
    )
    parser.add_argument(
        "--tests", type=Path, metavar="FOLDER", help="test files for the operator page to run"
    )
    options = parser.parse_args()
    if options.tests and not options.tests.is_dir():
        parser.error(f"there is no folder {options.tests}")
    package = find_package()
    try:
        server = Server(options.port, package, options.tests)
    except (OSError, OverflowError) as error:
        sys.exit(f"error: cannot use port {options.port} ({error}). Choose another with --port")
    url = f"http://{HOST}:{server.server_port}/"
    print(f"Playground:     {url}\nOperator tests: {url}operators.html", flush=True)
    print("Press Ctrl+C to stop.", file=sys.stderr)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
