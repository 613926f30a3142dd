"""The vLLM that runs in the tests is older than its makers' own, so the calls are held against that too."""

import ast
import subprocess
import sys
import zipfile
from importlib.resources import files

import pytest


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
