"""Only an attempt that is known to have left nothing to read leaves the work free to change."""

import pytest

STOP_EARLY = """\
if os.environ.get("STOP"):
    {work}
    sys.exit(1)
arm = """


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "standing"),
    [
        ("pass", "confirmatory"),
        ("import duckdb; duckdb.sql('SELECT 0.05 AS lift').write_csv('peek.csv')", "revised"),
    ],
)
def test_attempt_that_can_write_tables_unseen_is_not_silent(lab, work, standing):
    lab.write(".gitignore", "peek.csv\n")
    lab.edit("score.py", "arm = ", STOP_EARLY.format(work=work))
    lab.add()
    lab.run(expect=1, STOP=1)
    lab.edit("effects.py", "0.05", "0.3")
    lab.amend()
    lab.run()
    assert lab.verdicts("warm_enough") == ("passed", "passed", standing)
