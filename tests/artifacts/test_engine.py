"""The connection that a study's queries share."""

from prereg.artifacts.engine import Engine, connect


def threads_of(connection):
    return connection.execute("SELECT current_setting('threads')").fetchone()[0]


def test_only_a_small_file_is_read_with_one_thread(tmp_path):
    (tmp_path / "small.csv").write_text("a\n")
    (tmp_path / "large.csv").write_text("a\n" * 100_000)
    engine = Engine(connect)
    every_core = threads_of(connect())

    for name in ("large.csv", "*.csv", "."):
        assert threads_of(engine.for_reading(tmp_path / "small.csv")) == 1
        assert threads_of(engine.for_reading(tmp_path / name)) == every_core
    engine.for_reading(tmp_path / "small.csv")
    assert threads_of(engine.for_any_work()) == every_core
