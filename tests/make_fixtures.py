"""Rebuilds tests/agua and tests/models: tiny random networks, and what PyTorch makes of them.

pip install sentence-transformers && python tests/make_fixtures.py

tests/agua/version-1.safetensors is not rebuilt: it shows that files of that version keep opening.
"""

import json
import shutil
import string
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from torch import nn

FOLDER = Path(__file__).parent


def agua():
    layers = nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.LayerNorm(5), nn.Linear(5, 12))
    mapping, output, embeddings = nn.ModuleDict({"embedding_projection": layers}), nn.Linear(12, 3), torch.randn(7, 6)
    for parameter in [*mapping.parameters(), *output.parameters()]:
        parameter.normal_()
    torch.save(mapping.state_dict(), FOLDER / "agua/embed_projection.pt")
    torch.save({**output.state_dict(), "test_losses": [0.5, 0.25]}, FOLDER / "agua/final_projection.pt")
    np.save(FOLDER / "agua/embeddings.npy", embeddings)
    np.savetxt(FOLDER / "agua/logits.txt", output(layers(embeddings).view(-1, 3, 4).softmax(1).flatten(1)), "%.7f")


def expect(name, model, texts):
    embeddings = model.encode(texts).astype(float).round(7).tolist()
    (FOLDER / f"models/{name}.json").write_text(json.dumps({"texts": texts, "embeddings": embeddings}) + "\n")


def encoder(family, pooling, *last):
    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *string.ascii_lowercase]
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(words), max_position_embeddings=40, **sizes)
    network, target = transformers.AutoModel.from_config(config), FOLDER / "models" / family
    for parameter in network.parameters():
        parameter.normal_(0, 0.4)
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        tokenizer = transformers.BertTokenizer({word: number for number, word in enumerate(words)})
        tokenizer.save_pretrained(folder)
        model = SentenceTransformer(
            modules=[modules.Transformer(folder, max_seq_length=32), modules.Pooling(16, pooling), *last]
        )
        shutil.rmtree(target, ignore_errors=True)
        model.save(str(target), create_model_card=False)
    expect(family, model, ["", "a", "B c ? d", " ".join(string.ascii_lowercase)])


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        agua()
        encoder("bert", "cls", modules.Normalize())
        encoder("mpnet", "mean")
    texts = ["The buffer drains while throughput swings.", "Çà et là, 缓冲区 is empty!"]
    expect("minilm", SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"), texts)
