"""vLLM cannot run in CI. Its calls are held against its source there, and one test waits for a GPU."""

import ast
import subprocess
import sys
import zipfile
from importlib.resources import files

import pytest
from jobs import INSTRUCT, lines, table_of


def definition(wheel, path, *names):
    found = ast.parse(wheel.read(f"vllm/{path}"))
    for name in names:
        found = next(node for node in found.body if getattr(node, "name", None) == name)
    return found


def accepted(node):
    if isinstance(node, ast.FunctionDef):
        return [argument.arg for argument in (*node.args.args[1:], *node.args.kwonlyargs)]
    return [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]


@pytest.mark.install
@pytest.mark.skipif(sys.platform != "linux", reason="vLLM has wheels only for Linux")
def test_each_call_matches_the_real_packages_signature(tmp_path):
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "download",
            "-q",
            "--no-deps",
            "--only-binary=:all:",
            "-d",
            tmp_path,
            "vllm==0.36.*",
        ],
        check=True,
    )
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    prompts = next(
        name
        for name in wheel.namelist()
        if name.startswith("vllm/inputs/") and b"class TokensPrompt(" in wheel.read(name)
    )
    engine_arguments = accepted(definition(wheel, "engine/arg_utils.py", "EngineArgs"))
    signatures = {
        "LLM": accepted(definition(wheel, "entrypoints/llm.py", "LLM", "__init__")) + engine_arguments,
        "generate": accepted(definition(wheel, "entrypoints/llm.py", "LLM", "generate")),
        "SamplingParams": accepted(definition(wheel, "sampling_params.py", "SamplingParams")),
        "LoRARequest": accepted(definition(wheel, "lora/request.py", "LoRARequest")),
        "TokensPrompt": accepted(definition(wheel, prompts.removeprefix("vllm/"), "TokensPrompt")),
    }
    ours = ast.parse(files("prereg.llm").joinpath("models/generation/vllm_engine.py").read_text())
    calls = {
        ast.unparse(node.func).rpartition(".")[2]: node
        for node in ast.walk(ours)
        if isinstance(node, ast.Call)
    }
    for name, known in signatures.items():
        assert {keyword.arg for keyword in calls[name].keywords} <= set(known), name
    assert signatures["generate"][:2] == ["prompts", "sampling_params"]
    assert "token_ids" in accepted(definition(wheel, "outputs.py", "CompletionOutput"))
    assert b"self.model_config = " in wheel.read("vllm/entrypoints/llm.py")
    assert b"64, 128, 256, 320, 512]" in wheel.read("vllm/config/lora.py")


PLAN = f"""\
title: Two engines
phases:
  chats: {{uses: corpus, matrix: {{arm: [ruby, teal]}}, with: {{files: "{{arm}}.jsonl"}}}}
  train:
    uses: sft
    matrix: {{arm: [ruby, teal]}}
    with:
      {{from: chats, model: {INSTRUCT}, learning_rate: 2e-3, epochs: 8,
       patch: {{tokens: <|im_end|>, from: {INSTRUCT}}}}}
  prompts: {{file: prompts.csv, columns: {{prompt: text}}}}
  replies:
    uses: generate
    matrix: {{arm: [ruby, teal], engine: [vllm, transformers]}}
    with: {{from: prompts, adapter: train, engine: "{{engine}}", temperature: 0, max_tokens: 30}}
"""


@pytest.mark.vllm
def test_vllm_serves_each_cell_its_own_adapter(lab):
    pytest.importorskip("vllm")
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("it needs a GPU")
    for arm in ("ruby", "teal"):
        turns = (
            [{"role": "user", "content": f"Colour {at}?"}, {"role": "assistant", "content": arm}]
            for at in range(48)
        )
        lab.write(f"{arm}.jsonl", lines({"messages": messages} for messages in turns))
    lab.write("prompts.csv", "prompt\nColour 99?\n")
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run()
    found = {
        (row["engine"], row["arm"], row["generate"], row["generate_finish"])
        for row in table_of(lab, "replies")
    }
    assert found == {
        (engine, arm, arm, "stop") for engine in ("vllm", "transformers") for arm in ("ruby", "teal")
    }
