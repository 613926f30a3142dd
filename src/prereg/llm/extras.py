"""What pip must install for the modules that the built-in phases import when they run."""

ML_EXTRA = "prereg-ledger[ml]"

NEEDS_TORCH = {"torch": ML_EXTRA, "transformers": ML_EXTRA}
NEEDS_PEFT = {**NEEDS_TORCH, "peft": ML_EXTRA}
NEEDS_TRL = {**NEEDS_PEFT, "trl": ML_EXTRA}
NEEDS_DETOXIFY = {**NEEDS_TORCH, "detoxify": ML_EXTRA}
NEEDS_VLLM = dict.fromkeys(("torch", "transformers", "vllm"), "prereg-ledger[vllm]")
NEEDS_HUB = {"huggingface_hub": "prereg-ledger[hub]"}
NEEDS_ANTHROPIC = {"anthropic": "prereg-ledger[claude]"}
NEEDS_OPENAI = {"openai": "prereg-ledger[openai]"}
