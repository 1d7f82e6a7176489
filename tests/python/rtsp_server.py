"""A camera on the loopback interface: H.264 over RTSP and TCP, which can be cut off."""

import contextlib
import itertools
import re
import socket
import struct
import threading
import time

from media import fade

DESCRIPTION = (
    "v=0\r\ns=test\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
)


class Camera:
    def __init__(self):
        stream = fade("-", 50, "-c:v libx264 -g 5 -bf 0 -f h264")
        self.units = [unit for unit in re.split(b"\0?\0\0\1", stream) if unit]
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rtsp://127.0.0.1:{self.listener.getsockname()[1]}/live"
        # "on", "off" (it hangs up) or "silent".
        self.state = "on"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.state = "off"
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client):
        with client, contextlib.suppress(OSError):
            while self.state != "off" and (request := client.recv(4096).decode()):
                number = re.search(r"CSeq: (\d+)", request)[1]
                body = DESCRIPTION if request.startswith("DESCRIBE") else ""
                client.sendall(
                    f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\nSession: 1\r\n"
                    "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                )
                if request.startswith("PLAY"):
                    return self.play(client)

    def play(self, client):
        frame = 0
        for number, unit in enumerate(itertools.cycle(self.units)):
            while self.state == "silent":
                time.sleep(0.01)
            if self.state == "off":
                return
            is_picture = unit[0] & 31 in (1, 5)
            header = struct.pack(
                ">BBHII", 128, 96 | is_picture << 7, number % 65536, frame * 3600, 1
            )
            client.sendall(struct.pack(">cBH", b"$", 0, len(header + unit)) + header + unit)
            if is_picture:
                frame += 1
                time.sleep(0.01)
