"""Runs the manual's examples. `cargo test` has the Rust ones, and tests/install.sh the installing."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

CHECKOUT = Path(__file__).parents[2]
# The performance page lists benchmarks, which take minutes each.
PAGES = [CHECKOUT / "README.md", *(page for page in sorted(CHECKOUT.glob("docs/*.md")) if page.stem != "performance")]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def write_user_files(folder, study):
    """The files that the examples suppose a reader to have."""
    shutil.copytree(study, folder, dirs_exist_ok=True)
    shutil.copytree(CHECKOUT / "tests/agua", folder / "agua")
    for name in "assets", "examples":
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("target"))
    rng = np.random.default_rng(0)
    topics = rng.integers(4, size=300)
    z = (rng.normal(size=(4, 24))[topics] + rng.normal(size=(300, 24))).astype(np.float32)
    for name in "z", "layer-3", "layer-12":
        np.save(folder / f"{name}.npy", z + rng.normal(size=z.shape))
    np.save(folder / "concepts.npy", rng.normal(size=(4, 24)))
    np.savetxt(folder / "topics.txt", topics, "topic %d")
    pl.DataFrame({"embedding": z, "topic": topics}).write_parquet(folder / "samples.parquet")
    torch.save(torch.tensor(z), folder / "activations.pt")
    torch.save({"hidden": torch.tensor(z).view(100, 3, 24), "attention_mask": torch.ones(100, 3)}, folder / "tokens.pt")
    states = (folder / "states.csv").read_text().splitlines(keepends=True)
    (folder / "states.csv").write_text("".join(states[:4]))
    (folder / "survey.txt").write_text(
        "A video player picks a bitrate for each chunk. It stalls when its buffer runs empty, which is likely "
        "when the throughput is low or volatile. With a full buffer and a fast network it can raise the quality."
    )


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_the_examples_run(page, study, chat_url, tmp_path):
    write_user_files(tmp_path, study)
    python = []
    for language, code in BLOCK.findall(page.read_text().replace("http://127.0.0.1:8080/v1", chat_url)):
        if language == "python":
            python.append(code)
        elif language == "jinja":
            (tmp_path / re.match(r"{# (\S+)", code)[1]).write_text(code)
        elif language in ("sh", "toml"):
            if language == "toml":
                # A config opens with the command that reads it.
                (tmp_path / re.search(r"\S+\.toml", code)[0]).write_text(code)
                code = code.splitlines()[0].removeprefix("# ")
            script = re.sub(r"^(cargo|pip) .*", "", code, flags=re.MULTILINE)
            subprocess.run(["bash", "-euc", script], cwd=tmp_path, check=True)
        else:
            assert language in ("rust", "text")
    subprocess.run([sys.executable, "-c", "\n".join(python)], cwd=tmp_path, check=True)


def test_the_study_explains_its_controller_and_finds_the_volatile_traces(study):
    training = json.loads((study / "training/report.json").read_text())
    assert training["fidelity"] > training["majority_rate"] + 0.1
    comparison = json.loads((study / "compare-tagged/report.json").read_text())["comparison"]
    before = {row["concept"]: row["means"][0] for row in comparison}
    assert before["Volatile throughput"] < before[None] < before["Steady throughput"]
