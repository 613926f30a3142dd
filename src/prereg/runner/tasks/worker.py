"""The process that does a `uses` phase's cells one after another, so that a model is loaded once.

It reads an order a line, and answers each with progress and then a result. It ends at the first failure,
so that no cell starts in what a failed one left behind.
"""

import os
import signal
import sys
import traceback
from typing import BinaryIO

import msgspec
from msgspec import Struct

from prereg.errors import Exit, PreregError
from prereg.ledger.secrets.search import without_secrets
from prereg.registry.phases.job import Job, WorkRequest
from prereg.workspace.signals import STOP_SIGNALS


class Answer(Struct, omit_defaults=True):
    progress: str = ""
    facts: dict[str, str] = {}
    problem: str = ""
    exit_code: Exit = Exit.OK


def _send(answers: BinaryIO, answer: Answer) -> None:
    """Secrets go before it is encoded, which would change how some are spelled."""
    facts = {without_secrets(key): without_secrets(text) for key, text in answer.facts.items()}
    clean = Answer(without_secrets(answer.progress), facts, without_secrets(answer.problem), answer.exit_code)
    answers.write(msgspec.json.encode(clean) + b"\n")
    answers.flush()


def _carry_out(order: WorkRequest, answers: BinaryIO) -> Answer:
    from prereg.registry.phases.entry_points import restore

    def show(progress: str) -> None:
        print(progress)
        _send(answers, Answer(progress))

    with open(order.log, "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    job = Job(order, show)
    try:
        restore(order.uses, order.options).run(job)
    except Exception as error:
        print(without_secrets(traceback.format_exc()))
        if isinstance(error, PreregError):
            return Answer(problem=str(error), exit_code=error.exit_code)
        return Answer(exit_code=Exit.PHASE)
    return Answer(facts=job.facts)


def serve() -> int:
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        for line in orders:
            _send(answers, answer := _carry_out(msgspec.json.decode(line, type=WorkRequest), answers))
            if answer.exit_code:
                break
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    return 0


if __name__ == "__main__":
    code = serve()
    sys.stdout.flush()
    os._exit(code)  # a library's threads must not hold it up
