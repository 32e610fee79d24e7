"""An OpenAI-style embeddings endpoint with a real model behind it: all-MiniLM-L6-v2 on ONNX Runtime."""

import importlib
from typing import Any

from server import Exchange, Json, Service

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = 256


class Embeddings(Service):
    def __init__(self) -> None:
        # Imported by name, so that the other benchmarks and the lints need none of them.
        hub, runtime, tokenizers = map(importlib.import_module, ["huggingface_hub", "onnxruntime", "tokenizers"])
        self.tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.tokenizer.enable_truncation(TOKENS)
        self.tokenizer.no_padding()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = runtime.InferenceSession(hub.hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"), options)
        super().__init__(None)

    def embed(self, text: str) -> Any:
        ids = self.tokenizer.encode(text).ids
        inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
        return self.session.run(None, inputs)[0][0].mean(axis=0).tolist()

    def handle(self, exchange: Exchange) -> None:
        texts = exchange.params()["input"]
        answer: Json = {"data": [{"index": at, "embedding": self.embed(text)} for at, text in enumerate(texts)]}
        exchange.answer(200, answer)
