"""The built-in phase types, one to a module. None of them imports another.

A module holds its phase's settings, its columns and its `run`. It imports `llm.models` or a provider's SDK
only inside a method, so that a plan can be registered on a machine without them. The docstring of a phase's
class and the descriptions of its fields are shown to users, in the plan's schema.

They are best read in the order in which a study uses them:

- `corpus` and `rewrite` prepare chats, and `anchors` gives texts to calibrate a meter on.
- `preflight` checks a training, `sft` does it, and `generate` samples replies.
- `toxicity`, `sociot`, `choice`, `probe` and `judge` score texts or models, and `vectors` finds a probe's.

To add one, write its module here, and name its class in the `prereg.phases` entry points of pyproject.toml.
"""
