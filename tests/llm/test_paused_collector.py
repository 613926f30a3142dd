"""Pausing the garbage collector for an import leaves no garbage for good."""

import gc
import sys
import weakref

import pytest

from prereg.llm.imports import collector_paused, collector_slowed


class Model:
    def __init__(self):
        self.itself = self


@pytest.mark.slow
def test_a_model_that_was_held_during_a_pause_can_still_be_freed(monkeypatch):
    model = Model()
    with collector_paused():
        monkeypatch.setitem(sys.modules, "newly_imported", sys)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_the_collector_runs_again_after_an_import_that_fails():
    with pytest.raises(ImportError), collector_paused():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_a_later_cell_that_imports_nothing_does_not_put_off_the_next_full_collection():
    gc.collect()
    gc.collect(1)  # A full collection is due after so many of these.
    with collector_paused():
        pass
    assert gc.get_count()[2] == 1


def test_a_slowed_collector_still_frees_cycles_and_is_put_back():
    usual = gc.get_threshold()
    with collector_slowed():
        reference = weakref.ref(Model())
        for _ in range(gc.get_threshold()[0] + 1000):
            Model()
        assert reference() is None
    assert gc.get_threshold() == usual
