"""The models that `generate`, `judge` and `rewrite` can ask: Claude, a server like OpenAI's, or a local one.

Every request and reply is written down in a journal, so that none is paid for twice, even after a crash.
A fault of one row makes that row missing. Any other fault stops the phase, and is never a missing value.

Read `base` first, which says what a provider must do, and then `openai`, which is a short one. `caller` gets
a phase's requests answered through a `journal`, and `replies` has the causes of a missing value. `settings`
has what a plan says about a model, and `phase` is the base class of `judge` and `rewrite`.

To add a provider, write its module here and add a line below. It imports its SDK only when it is called.
"""

from prereg.llm.providers.base import Provider
from prereg.llm.providers.claude import Claude
from prereg.llm.providers.local import Local
from prereg.llm.providers.openai import OpenAI

PROVIDERS: dict[str, type[Provider]] = {
    "claude": Claude,
    "local": Local,
    "openai": OpenAI,
}
