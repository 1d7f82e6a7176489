import sys
from pathlib import Path

from report import report
from sentence_transformers import CrossEncoder, SentenceTransformer
from texts import SENTENCES
from torch import nn

models = Path(sys.argv[1])
encoder = SentenceTransformer(str(models / "minilm"), backend="onnx")
vectors = encoder.encode(SENTENCES, batch_size=3)
ranker = CrossEncoder(str(models / "ranker"), backend="onnx", activation_fn=nn.Sigmoid())
ranks = ranker.rank("When must I pay my taxes?", SENTENCES)
report(
    [
        [encoder.similarity(vectors[:1], vectors[1:]).argmax().item(), vectors.tolist()],
        [[each["corpus_id"] for each in ranks], [float(each["score"]) for each in ranks]],
    ],
    {"MiniLM, 64 sentences": lambda: encoder.encode(SENTENCES * 8)},
)
