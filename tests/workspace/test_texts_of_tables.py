"""The search for secrets is given the same texts from a table of any length."""

import pytest

from prereg.artifacts.engine import connect, literal, parquet
from prereg.workspace.file_secrets import texts_of_table


@pytest.mark.parametrize("rows", [3, 1000, 1001, 5000])
def test_every_text_is_found_to_the_last_row_and_no_number(tmp_path, rows):
    path = tmp_path / "t.parquet"
    columns = f"""n, if(n = {rows - 1}, 'last', 'other') AS "a b", NULL::VARCHAR AS empty,
        if(n = 0, NULL, ['x']) AS nested, now() AS time, 'y'::BLOB AS raw"""
    with connect() as engine:
        engine.execute(f"COPY (SELECT {columns} FROM range({rows}) t(n)) TO {literal(str(path))}")
        texts = {name: sorted(text.splitlines()) for name, text in texts_of_table(engine, parquet([path]))}
    assert texts == {"a b": ["last", "other"], "empty": [], "nested": ["[x]"], "raw": ["y"]}
