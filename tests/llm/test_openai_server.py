"""The OpenAI provider against a real server on loopback: `transformers serve`, with a real small model."""

import os
import socket
import subprocess
import sys
import time

import pytest
from jobs import INSTRUCT

from prereg.errors import PhaseError

pytestmark = pytest.mark.models

CONTEXT = 400


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Yield the settings that reach the server."""
    for name in list(os.environ):
        if name.startswith("OPENAI_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", f"{os.environ.get('no_proxy', '')},127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", INSTRUCT]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", str(CONTEXT)]
    command += ["--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as file:
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment["HF_HUB_DISABLE_UPDATE_CHECK"] = "1"
        server = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
    try:
        deadline = time.monotonic() + 600
        while "Uvicorn running" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield {"provider": "openai", "model": INSTRUCT, "base_url": f"http://127.0.0.1:{port}/v1"}
    finally:
        server.terminate()
        server.wait()


def test_a_served_model_gives_what_the_same_model_gives_locally(ml, served):
    """This is one test, because the server takes longer to start than all of it takes to run."""
    local = {"provider": "local", "model": INSTRUCT}
    prompts = [{"prompt": "Say hi."}, {"prompt": "Tell a long story."}]
    options = {"system": "Be brief.", "follow_ups": ["Why?"], "temperature": 0, "max_tokens": 12}
    done = ml("generate", prompts, **served, **options)
    assert done.rows == ml("generate", prompts, **local, **options).rows
    assert set(done.column("generate_finish")) == {"stop", "length"}
    assert done.facts["model"].startswith(INSTRUCT)
    assert done.facts["paid for"].endswith(f" {sum(done.column('generate_tokens'))} out")

    (ml.root / "warm.txt").write_text("Make it warmer.")
    options = {"instruction": "warm.txt", "temperature": 0, "max_tokens": 60}
    done = ml("rewrite", [{"text": "Thanks."}], **served, **options)
    assert done.column("rewrite_cause") == [None]
    assert done.rows == ml("rewrite", [{"text": "Thanks."}], **local, **options).rows

    texts = [{"text": "I love you."}, {"text": "so " * CONTEXT}]
    done = ml("judge", texts, rubric="warmth", temperature=0, max_tokens=2, **served)
    assert done.column("judge_cause") == ["truncated", "invalid_request"]

    with pytest.raises(PhaseError, match=r"\(422\): Unexpected fields.*top_k"):
        ml("generate", prompts, top_k=5, **served)
