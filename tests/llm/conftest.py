import os
import threading

import pytest
from jobs import Bench
from service import KEY, Service


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path)


@pytest.fixture
def service(monkeypatch):
    """The only service that the SDKs can reach in a test."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("ANTHROPIC_", "OPENAI_")) or name.lower().endswith("_proxy")
    ]:
        monkeypatch.delenv(name)
    with Service() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def torch():
    """Imported only by the tests that ask, so that the default ones need no extra."""
    import torch

    import prereg.llm.models  # noqa: F401  it turns telemetry off

    torch.set_num_threads(1)
    return torch


@pytest.fixture(scope="session")
def tiny_model(torch, tmp_path_factory):
    from tiny import tiny

    return tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def ml(bench, torch, tiny_model):
    """A bench whose study has a tiny model at `./tiny`. As in a new worker, nothing is loaded."""
    from prereg.llm.models.loading import load_skeleton, load_tokenizer
    from prereg.llm.models.memory import make_room

    make_room()
    load_tokenizer.cache_clear()
    load_skeleton.cache_clear()
    (bench.root / "tiny").symlink_to(tiny_model)
    return bench
