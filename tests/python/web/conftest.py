import os
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from locations import ROOT, lacking


@pytest.fixture(scope="session")
def package():
    """The folder that scripts/build-web writes."""
    folder = Path(os.environ.get("FERRULE_WEB_DIR", ROOT / "build/web"))
    if not (folder / "ferrule.wasm").exists():
        lacking(f"{folder} has no module: run scripts/build-web")
    return folder


class Site:
    """A server on this machine, with a blank page at its root."""

    def __init__(self, package, headers=()):
        folders = self.folders = {"ferrule": package}

        class Handler(SimpleHTTPRequestHandler):
            def do_GET(self):
                if self.path != "/":
                    return super().do_GET()
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()
                return self.wfile.write(b'<!doctype html><link rel="icon" href="data:,">')

            def translate_path(self, path):
                name, _, rest = unquote(urlsplit(path).path)[1:].partition("/")
                return str(folders.get(name, package / "nothing") / rest)

            def end_headers(self):
                for header in headers:
                    self.send_header(*header)
                super().end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def mount(self, name, folder):
        """Serves a folder, and returns its URL."""
        self.folders[name] = Path(folder)
        return f"{self.url}/{name}"


@pytest.fixture(scope="module")
def site(package):
    """A site that sends no cross-origin isolation headers."""
    site = Site(package)
    yield site
    site.server.shutdown()


@pytest.fixture(scope="module")
def isolated_site(package):
    headers = [
        ("Cross-Origin-Opener-Policy", "same-origin"),
        ("Cross-Origin-Embedder-Policy", "require-corp"),
    ]
    site = Site(package, headers)
    yield site
    site.server.shutdown()


@pytest.fixture(scope="module")
def gpu_browser(browser):
    """A second Chromium, which has WebGPU: in software, on a machine without a GPU."""
    launched = browser.browser_type.launch(
        executable_path=shutil.which("chromium"), args=["--enable-unsafe-webgpu"]
    )
    yield launched
    launched.close()


@pytest.fixture
def page(browser, site):
    page = browser.new_page()
    page.goto(site.url)
    yield page
    page.close()


@pytest.fixture
def node(package, tmp_path):
    """Runs an ES module that can import "ferrule", and returns what it printed."""
    program = shutil.which("node") or lacking("there is no node on the PATH")
    project = tmp_path / "project"
    shutil.copytree(package, project / "node_modules/ferrule")

    def run(script, *arguments):
        (project / "main.mjs").write_text(script)
        done = subprocess.run(
            [program, "main.mjs", *map(str, arguments)],
            cwd=project,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run.project = project
    return run
