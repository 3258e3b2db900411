"""These tests use the installed `ccgpu` as a user would. They download models, and need `llama-server`."""

import subprocess
from pathlib import Path

import llama
import pytest

KEY = "a-key-for-this-test-alone"


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CCGPU_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("LLM_KEY", KEY)
        yield


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("llama") / "model.gguf"
    llama.convert(path)
    return path


@pytest.fixture(scope="session")
def chat_url(model):
    with llama.serve(model, KEY) as url:
        yield url


@pytest.fixture
def embedding_url(model):
    with llama.serve(model, KEY, "--embeddings", "--pooling", "mean") as url:
        yield url


@pytest.fixture(scope="session")
def study(checkout, tmp_path_factory):
    """The folder that the worked example leaves."""
    folder = tmp_path_factory.mktemp("study")
    subprocess.run(["python", checkout / "examples/bitrate/study.py", folder], check=True)
    return folder
