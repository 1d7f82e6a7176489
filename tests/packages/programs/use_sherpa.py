import os
import sys
from pathlib import Path

import numpy as np
import sherpa_onnx as sherpa
from report import report

models = Path(sys.argv[1])
RATE = 16000
TEXT = "The quick brown fox jumps over the lazy dog."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."

# Without noise, the voice says the same each time.
voice = sherpa.OfflineTtsVitsModelConfig(
    model=str(models / "piper/model.onnx"),
    tokens=str(models / "piper/tokens.txt"),
    noise_scale=0,
    noise_scale_w=0,
)
threads = len(os.sched_getaffinity(0))
speaker = sherpa.OfflineTts(
    sherpa.OfflineTtsConfig(sherpa.OfflineTtsModelConfig(vits=voice, num_threads=threads))
)
sentence = sherpa.GenerationConfig()
sentence.phoneme_codepoints = [list(map(ord, PHONEMES))]
spoken = speaker.generate(TEXT, sentence)
samples = np.float32(spoken.samples)
times = np.arange(0, len(samples), spoken.sample_rate / RATE)
speech, pause = np.interp(times, np.arange(len(samples)), samples), np.zeros(24000)
audio = np.concatenate([pause, speech, pause, speech / 2, pause]).astype(np.float32)

settings = sherpa.VadModelConfig(sample_rate=RATE)
settings.silero_vad.model = str(models / "silero_vad.onnx")
detector = sherpa.VoiceActivityDetector(settings, buffer_size_in_seconds=30)


def find_speech():
    detector.reset()
    for start in range(0, len(audio), 512):
        detector.accept_waveform(audio[start : start + 512])
    detector.flush()
    spans = []
    while not detector.empty():
        spans.append([detector.front.start, len(detector.front.samples)])
        detector.pop()
    return spans


report(
    [[len(speech), find_speech(), samples.tolist()]],
    {
        "Piper, one sentence": lambda: speaker.generate(TEXT, sentence),
        "Silero VAD, 10 s": find_speech,
    },
)
