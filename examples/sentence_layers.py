"""Plot how well each block of a pretrained encoder tells which module a docstring comes from.

It needs the transformers package, which downloads the model on the first run.
"""

import inspect

import torch
from scipy import linalg, signal, special, stats
from transformers import AutoModel, AutoTokenizer

import infobottle as ib

topics = linalg, signal, special, stats
functions = [(f, m.__name__) for m in topics for _, f in inspect.getmembers(m, inspect.isfunction)]
texts, labels = zip(*[(inspect.getdoc(f).split("\n\n")[0], m) for f, m in functions], strict=True)

name = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
blocks = ["embeddings", "encoder.layer.*"]
with torch.no_grad(), ib.record_layers(model, blocks, reduce="mean", include_input=False) as layers:
    for start in range(0, len(texts), 64):
        model(**tokenizer(texts[start : start + 64], padding=True, return_tensors="pt"))
ib.layerwise_information(layers, labels).plot().figure.savefig("sentence_layers.png", dpi=150)
