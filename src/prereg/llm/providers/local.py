"""A Hugging Face model that runs on this machine. It costs nothing, so no cap applies to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from prereg.llm.extras import NEEDS_PEFT
from prereg.llm.providers.base import Delivery, ModelOptions, Provider, Request
from prereg.llm.providers.journal import Journal, Params
from prereg.llm.providers.replies import TRUNCATED, Reply
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Job

if TYPE_CHECKING:
    from prereg.llm.models.generation.replies import PrintedRequest, Replier
    from prereg.llm.models.generation.reply_text import GeneratedReply

_CAUSE_OF_FINISH = {"stop": None, "length": TRUNCATED}


class LocalSetup(NamedTuple):
    """A setup says how a local model is loaded. Only `generate` gives more than the model's name."""

    model: ModelSettings
    adapter: Path | None = None
    phase_has_adapters: bool = False
    engine: Literal["auto", "transformers", "vllm"] = "transformers"
    batch_size: int | None = None


class LoadedModel:
    """A loaded model replies to requests at once, with no journal."""

    def __init__(self, replier: "Replier", step_size: int) -> None:
        self._replier = replier
        self.step_size = step_size
        """How many requests it should be given at a time."""

    def reply(self, requests: list[Request]) -> list[Reply]:
        """Return the reply to each request, in order."""
        printed: list[PrintedRequest] = []
        previous = None
        for request in requests:
            if previous and (request.chat, request.tools) == (previous.chat, previous.tools):
                # A row's rollouts follow each other, so its prompt is printed only once.
                printed.append(printed[-1]._replace(seed=request.seed))
            else:
                printed.append(self._replier.request(request.chat, request.tools, request.seed))
            previous = request
        return [_as_reply(generated) for generated in self._replier.answer(printed)]


class Local(Provider):
    """This provider generates with one of the engines in `llm.models`."""

    needs = NEEDS_PEFT
    takes = ("temperature", "top_p", "top_k")
    is_paid = False

    def __init__(self, options: ModelOptions, setup: LocalSetup | None = None) -> None:
        super().__init__(options)
        self._setup = setup or LocalSetup(ModelSettings.model_validate({"model": options.model}))

    def params_for(self, request: Request) -> Params:
        return {"chat": request.chat, "seed": request.seed, "tools": request.tools}

    def answer(self, journal: Journal, delivery: Delivery) -> None:
        # A batch changes its replies by rounding, so every run must make the same batches.
        unsent = journal.unsent_in_order()
        with self.load(delivery.job) as model:
            while step := list(islice(unsent, model.step_size)):
                replies = model.reply([Request(**request.params) for request in step])
                journal.add_replies(zip([request.id for request in step], replies, strict=True))
                delivery.progress.report()

    @contextmanager
    def load(self, job: Job) -> Iterator[LoadedModel]:
        """Yield the model, ready to reply. It stays in memory afterwards, until another is loaded."""
        from prereg.llm.models.chat_template import ChatTemplate
        from prereg.llm.models.generation.engine import EngineSetup, SamplingSettings
        from prereg.llm.models.generation.replies import Replier, open_engine

        options = self.options
        template = ChatTemplate(self._setup.model)
        sampling = SamplingSettings(
            temperature=1 if options.temperature is None else options.temperature,
            top_p=options.top_p or 1,
            top_k=options.top_k,
            max_tokens=options.max_tokens,
        )
        setup = EngineSetup(
            model=self._setup.model,
            adapter=self._setup.adapter,
            phase_has_adapters=self._setup.phase_has_adapters,
            sampling=sampling,
            end_of_turn_ids=template.stop_ids,
        )
        with open_engine(self._setup.engine, setup, job) as engine:
            replier = Replier(engine, template, options.max_tokens)
            yield LoadedModel(replier, self._setup.batch_size or engine.step_size)


def _as_reply(generated: "GeneratedReply") -> Reply:
    return Reply(
        text=generated.text or "",
        cause=_CAUSE_OF_FINISH.get(generated.finish, generated.finish),
        tokens_out=generated.token_count or 0,
        reasoning=generated.reasoning,
    )
