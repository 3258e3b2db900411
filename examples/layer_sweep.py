"""In which layer of distilgpt2 do three topics cover the most? No activation is stored.

pip install torch transformers && python examples/layer_sweep.py
"""

from itertools import product

import ccgpu
from ccgpu.torch import sweep
from torch.utils.data import DataLoader
from transformers import AutoModel, AutoTokenizer

MODEL = "distilbert/distilgpt2"
TOPICS = {
    "weather": ["the storm", "heavy rain", "the heat wave", "fresh snow", "thick fog", "the cold wind"],
    "food": ["the soup", "fresh bread", "the roast chicken", "ripe fruit", "the cheese", "hot coffee"],
    "sport": ["the match", "the late goal", "the marathon", "the home team", "the tennis final", "the referee"],
}
OPENINGS = ["We talked about", "Nobody had expected", "She wrote a story on", "Do you remember", "I really liked"]
ENDINGS = ["last night.", "on Sunday morning.", "for hours and hours.", "back in school."]


def main() -> None:
    model, tokenizer = AutoModel.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL, pad_token="<|endoftext|>")
    layers = [f"h.{number}" for number in range(6)]
    by_topic = {}
    for topic, things in TOPICS.items():
        sentences = [" ".join(words) for words in product(OPENINGS, things, ENDINGS)]
        batches = DataLoader(
            sentences, batch_size=60, collate_fn=lambda texts: tokenizer(texts, padding=True, return_tensors="pt")
        )
        by_topic[topic] = sweep(model, batches, layers, pooling="last")

    print("layer      κ*  chance")
    for layer in layers:
        everything = sum((moments[layer] for moments in by_topic.values()), ccgpu.Moments())
        # A topic's direction is how its sentences differ from the average one.
        concepts = {topic: moments[layer].mean - everything.mean for topic, moments in by_topic.items()}
        report = ccgpu.analyze(everything, concepts, only="baseline")
        print(f"{layer:5} {report.kappa:7.1%} {report['baseline']['shuffled']['mean']:7.1%}")


if __name__ == "__main__":
    main()
