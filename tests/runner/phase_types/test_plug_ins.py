"""A plug-in is found by its entry point, adds its columns, and is needed only to run."""

import pytest
from jobs import lines, table_of
from sample_plugin import forget, install


def test_a_plug_in_adds_its_columns_and_facts_and_only_declared_ones_are_shared(study):
    study.add()
    ran = study.run()
    assert "0 of 6 rows" in ran.err
    assert "ruler: wooden; long: 2 of 3 in arm=warm" in ran.out
    assert table_of(study, "measured")[0] == {
        "id": "1",
        "arm": "base",
        "reply": "abc",
        "length": 3,
        "length_long": False,
        "length_echo": "abc",
    }
    audit = study.audit()
    assert (audit["estimates"]["lift"][0]["value"], audit["units"]["lift"]) == (4, "letters")
    assert audit["phases"]["measured"]["facts"][""]["ruler"] == "wooden"
    assert "ruler: wooden" in study.read("PREREG.md")
    assert list(study("sql", "--json", "SELECT * FROM measured").json[0]) == [
        "id",
        "arm",
        "length",
        "length_long",
    ]
    assert (study.root / study("show", 1, "--json").json["attempts"][1]["folder"] / "measured.jsonl").exists()


@pytest.mark.slow
def test_a_reader_needs_no_plug_in(study):
    study.add()
    study.run()
    study.plugin.write_text("raise SystemExit('it was imported')")
    forget()
    clone = study.clone()
    clone("verify", "--recompute")
    assert clone.verdicts("longer") == ("passed", "passed", "existing_data")


def test_a_missing_extra_names_the_install_command_before_any_work(study, monkeypatch):
    monkeypatch.setenv("NEEDS", "not_installed")
    advice = 'length needs not_installed. Install with: pip install "length-meter[fast]"'
    assert advice in study.add().text
    assert advice in study.run(expect=2).err
    assert not study.files("runs")


def test_two_packages_cannot_provide_one_name(study, tmp_path, monkeypatch):
    install(tmp_path / "other", monkeypatch, "rival")
    assert "provided by length_meter:Length, rival:Length" in study.add(expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", '\ufeffMy replies\r\nID;Arm; Reply ;Weight\r\n1;base;"a;b";0,5\r\n;;;\r\n4;warm;NA;1\r\n'),
        (
            "r.jsonl",
            lines(
                [
                    {"id": 1, "arm": "base", "Reply": "a;b", "weight": 0.5},
                    {"id": 4, "arm": "warm", "Reply": "NA", "weight": "1"},
                ]
            ),
        ),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(study, name, content):
    study.write(name, content)
    study.plan("replies.csv, columns: {", f"{name}, columns: {{weight: number, ")
    study.add()
    study.run(expect=3)
    found = [(row["id"], row["arm"], row["reply"], row["weight"]) for row in table_of(study, "measured")]
    assert found == [("1", "base", "a;b", 0.5), ("4", "warm", "NA", 1)]
