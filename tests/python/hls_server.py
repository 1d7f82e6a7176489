"""A live HLS stream on the loopback interface. It moves on by requests, and not by the clock."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from media import fade


def make_segments(seconds, count, options=""):
    """Writes the segments of one fading video, as the files part0.ts, part1.ts and so on."""
    frames = seconds * 25
    cuts = f"-g {frames} -sc_threshold 0 -hls_time {seconds} -hls_list_size 0"
    fade("part.m3u8", frames * count, f"{cuts} {options}")


def playlist(seconds, first, last, *, has_ended=False, date=None):
    """`date` is that of the first segment."""
    head = f"#EXTM3U\n#EXT-X-TARGETDURATION:{seconds}\n#EXT-X-MEDIA-SEQUENCE:{first}\n"
    head += f"#EXT-X-PROGRAM-DATE-TIME:{date}\n" if date else ""
    parts = "".join(f"#EXTINF:{seconds},\npart{i}.ts\n" for i in range(first, last + 1))
    return head + parts + "#EXT-X-ENDLIST\n" * has_ended


class Broadcast:
    """Answers each request for the playlist with the next one, and then always with the last.

    None stands for an error of the server's. Segments come from the working folder. Beside
    a file NAME.lost, NAME is announced whole, and the connection closes after that many bytes.
    Beside NAME.busy it is refused once, and NAME.moved holds the path that it redirects to.
    """

    def __init__(self, *playlists):
        waiting = list(playlists)
        self.requests = requests = []
        self.paths = paths = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                path = Path(self.path.partition("?")[0]).name
                requests.append(path)
                paths.append(self.path)
                if (moved := Path(f"{path}.moved")).exists():
                    self.send_response(302)
                    self.send_header("Location", moved.read_text())
                    self.send_header("Content-Length", "0")
                    self.end_headers()
                    return
                if (busy := Path(f"{path}.busy")).exists():
                    busy.unlink()
                    body = None
                elif path == "live.m3u8":
                    text = waiting.pop(0) if len(waiting) > 1 else waiting[0]
                    body = text and text.encode()
                else:
                    body = Path(path).read_bytes() if Path(path).exists() else None
                self.send_response(503 if body is None else 200)
                self.send_header("Content-Length", str(len(body or b"")))
                self.end_headers()
                if (lost := Path(f"{path}.lost")).exists():
                    body, self.close_connection = body[: int(lost.read_text())], True
                self.wfile.write(body or b"")

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server.server_port}"
        self.url = f"{self.origin}/live.m3u8"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
