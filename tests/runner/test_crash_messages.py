"""A run shows each way of crashing once."""


def test_cells_that_crash_alike_share_one_traceback(lab):
    lab.write("score.py", "import sys\nraise ValueError(len(sys.argv[1]))\n")
    lab.plan("{arm: [base, warm]}", "{arm: [base, warm, hot]}")
    lab.add()
    text = lab.run(expect=1).text
    assert (text.count("ValueError: 4"), text.count("ValueError: 3")) == (1, 1)
    assert "arm=warm failed with exit code 1. Its log ends like that of scores arm=base." in text
    assert text.count("Its log and whatever it wrote are in") == 3
