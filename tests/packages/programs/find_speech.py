import sys

import numpy as np
import torch
from report import report
from silero_vad import get_speech_timestamps, get_speech_timestamps_sequence, load_silero_vad

audio = torch.from_numpy(np.load(sys.argv[1]))
results = []
for opset, rate in [(16, 16000), (16, 8000), (15, 16000)]:
    model = load_silero_vad(onnx=True, opset_version=opset)
    samples = audio[:: 16000 // rate]
    spans = get_speech_timestamps(samples, model, sampling_rate=rate)
    results.append([rate, spans, model.audio_forward(samples, rate).flatten().tolist()])
model = load_silero_vad(sequence=True)
spans = get_speech_timestamps_sequence(audio, model)
results.append([16000, spans, model.audio_forward(audio.numpy()).tolist()])
report(results)
