"""The real protocol. The mock in tests/suite/endpoint.rs covers the faults that a server shows only rarely."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

DESCRIBE = '[describe]\nstates = "states.csv"\nprompt = "prompt.j2"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("states.csv").write_text("country\nFrance\nItaly\nFrance\nJapan\n")
    Path("prompt.j2").write_text("What is the capital of {{ country }}? Answer in one sentence.")


def configure(table, url, parameters="", rest=DESCRIBE):
    keys = f'url = "{url}"\nkey_env = "LLM_KEY"\ncache = "cache"\nparameters = {{ {parameters} }}\n'
    Path("config.toml").write_text(f"[{table}]\n{keys}{rest}")


def text(command, status=0):
    done = subprocess.run(["ccgpu", "text", *command.split(), "--json"], check=False, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert os.environ["LLM_KEY"] not in done.stdout + done.stderr
    return done.stderr if status else json.loads(done.stdout)


def test_each_state_gets_its_own_reply_and_is_paid_for_once(chat_url):
    configure("chat", chat_url, "temperature = 0, max_tokens = 200")
    assert text("describe config.toml --dry-run")["requests"] == 3
    text("describe config.toml --out replies.txt")
    for reply, city in zip(
        Path("replies.txt").read_text().splitlines(), ["Paris", "Rome", "Paris", "Tokyo"], strict=True
    ):
        assert city in reply
    assert text("describe config.toml --dry-run") == {"requests": 0, "characters": 0, "cached": 3}


def test_a_cut_off_reply_is_reported_and_not_kept(chat_url):
    configure("chat", chat_url, "temperature = 0, max_tokens = 2")
    assert "row 3: the reply was cut off" in text("describe config.toml --out replies.txt", status=1)
    assert not Path("replies.txt").exists() and text("describe config.toml --dry-run")["cached"] == 0


def test_a_wrong_key_is_reported(chat_url, monkeypatch):
    configure("chat", chat_url)
    monkeypatch.setenv("LLM_KEY", "some-other-key")
    assert "401" in text("describe config.toml --out replies.txt", status=1)


def test_embeddings_come_in_the_order_of_their_texts(embedding_url):
    configure("embedding", embedding_url)
    long = "The buffer drains. " * 200
    Path("texts.txt").write_text(f"The buffer is empty.\nA cat sleeps.\n{long}\nThe buffer is almost empty.\n")
    assert text("embed texts.txt --config config.toml --out z.npy")["columns"] == 576
    z = np.load("z.npy")
    assert np.linalg.norm(z, axis=1) == pytest.approx(1, abs=1e-4)
    assert (z @ z[0]).argsort()[-2] == 3
