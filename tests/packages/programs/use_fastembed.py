import sys
from pathlib import Path

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from fastembed.rerank.cross_encoder import TextCrossEncoder
from report import report
from texts import SENTENCES

if __name__ == "__main__":
    models = Path(sys.argv[1])
    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    encoder = TextEmbedding(name, specific_model_path=str(models / "minilm"))
    vectors = np.array(list(encoder.embed(SENTENCES)))
    # With `parallel`, it starts workers, which each open the model.
    again = np.array(list(encoder.embed(SENTENCES, batch_size=3, parallel=2)))
    ranker = TextCrossEncoder(
        "Xenova/ms-marco-MiniLM-L-6-v2", specific_model_path=str(models / "ranker")
    )
    scores = np.array(list(ranker.rerank("When must I pay my taxes?", SENTENCES)))
    report(
        [
            [int((vectors[1:] @ vectors[0]).argmax()), [vectors.tolist(), again.tolist()]],
            [np.argsort(-scores).tolist(), (1 / (1 + np.exp(-scores))).tolist()],
        ],
        {"MiniLM, 64 sentences": lambda: list(encoder.embed(SENTENCES * 8))},
    )
