"""The built-in phase types, which prepare chats, train language models, and generate and score texts.

They are found by entry point, like anyone's plug-in, and the rest of prereg does not import them.
Registering a plan imports neither torch nor a provider's SDK: a phase imports those only when it runs.

Imports point down this list, which is also the order to read it in:

- `phases` has a module for each phase type. `phases.toxicity` is a short one to start with.
- `conversations` plays the turns of `generate`, and `providers` puts requests to a service or a local model.
- `models` has all that needs torch.
- `settings` has the settings that several phases share, or that `models` reads.
- `corpora` reads and samples chats for the `corpus` phase, and `rubrics` has what a judge is asked.
- `rows` reads chats and texts from a table's rows, and `chats` parses them. `prompts`, `spool`,
  `fingerprint`, `imports`, `stored_fields` and `extras` are small helpers.
"""
