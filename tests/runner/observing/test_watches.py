"""What watches one command is used again for the next, and must carry nothing over."""

import sys
import threading

import pytest

from prereg.runner.observing.open_watch import OpenWatch
from prereg.runner.repeating import repeating

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has inotify.")


def watch_of(file):
    watch = OpenWatch()
    watch.start([str(file)])
    return watch


def was_read(watch, file):
    watch.update()
    return watch.was_read(str(file), only_since_change=False)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "settings.txt").write_text("a")
    return tmp_path / "settings.txt"


@on_linux
def test_a_watch_sees_its_own_reads_and_no_earlier_ones(file):
    first = watch_of(file)
    file.read_text()
    first.close()
    file.read_text()

    second = watch_of(file)
    assert was_read(second, file) is False
    file.read_text()
    assert was_read(second, file) is True
    second.close()


@on_linux
def test_watches_at_the_same_time_each_see_a_read(file):
    watch_of(file).close()
    first, second = watch_of(file), watch_of(file)
    first.close()
    first.close()
    third, fourth = watch_of(file), watch_of(file)
    file.read_text()
    for watch in (second, third, fourth):
        assert was_read(watch, file) is True
        watch.close()


def test_a_step_is_repeated_after_a_block_that_was_too_short_for_one():
    threads = set()
    steps = threading.Semaphore(0)

    def step():
        threads.add(threading.current_thread())
        steps.release()

    with repeating(step, 0.001):
        pass
    with repeating(step, 0.001):
        assert all(steps.acquire(timeout=60) for _ in range(3))
    assert not any(thread.is_alive() for thread in threads)
