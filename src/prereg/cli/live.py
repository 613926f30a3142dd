"""The live display of a running cell on a terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.report.escaping import escape_controls


def describe_duration(seconds: float) -> str:
    """Return a duration as `4.2 s` or, from a minute up, as `0:01:05`."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}"


@contextmanager
def show_live(title: str, log: Path) -> Iterator[None]:
    """Show a spinner, the time so far and the last line of a log, and erase them afterwards."""
    from rich.console import Console as RichConsole
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    from prereg.runner.tasks.logs import log_tail

    spinner = Spinner("dots", style="yellow")
    started = time.monotonic()

    def draw_frame() -> Group:
        elapsed = describe_duration(time.monotonic() - started)
        spinner.update(text=Text.assemble(escape_controls(title), (f"  {elapsed}", "dim")))
        log_lines = []
        for line in log_tail(log, 1):
            text = escape_controls(Text.from_ansi(line).plain)
            log_lines.append(Text(f"  {text}", "dim", no_wrap=True, overflow="ellipsis"))
        return Group(spinner, *log_lines)

    with Live(
        console=RichConsole(stderr=True),
        get_renderable=draw_frame,
        transient=True,
        refresh_per_second=8,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        yield
