"""Prints a video's frames as checksums, and the FFmpeg that read them. Writes drawn.mp4 from it."""

import hashlib
import json
import re
import sys
from pathlib import Path

from ferrule.stream import detect

video = Path(sys.argv[1])
Path("drawn.mp4").unlink(missing_ok=True)
frames = [
    [frame.timestamp, frame.picture().shape, hashlib.sha256(frame.picture().tobytes()).hexdigest()]
    for frame in detect(video.with_name("meter.onnx"), video, decoder="boxes", annotate="drawn.mp4")
]
(avformat,) = set(re.findall(r"/\S*/libavformat\.so\.\d+", Path("/proc/self/maps").read_text()))
print(json.dumps({"avformat": avformat, "frames": frames}))
