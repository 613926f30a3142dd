"""A mask hides each way of writing an identity, and leaves other words and hashes alone."""

import pytest

from prereg.submission.identities import Identities
from prereg.submission.mask import Mask


@pytest.fixture
def mask():
    identities = Identities(authors={"Will Müller <ada@uni-wexmoor.de>": 1, "Will Müller": 1})
    identities.add_person("Will Müller <ada@uni-wexmoor.de>")
    identities.add_person("王小明 <root@localhost>")
    identities.asked.update(["Blue Heron", "abcdef0123456789"])
    identities.owners.add("Qwen")
    identities.hashes.add("1a2b3c4d5e6f" + "0" * 28)
    return Mask(identities)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("by Will Müller <ada@uni-wexmoor.de>, or Will Müller", "by Author 1, or Author 1"),
        ("Will will ask MÜLLER", "anon1 will ask anon2"),
        ("müller, will", "anon1, will"),
        ("Mu\u0308ller's and Muller's", "anon1's and anon2's"),
        (
            "/data/will/muller_2.csv wmuller WillsRun MullerLab",
            "/data/anon1/anon2_2.csv anon3 WillsRun anon4Lab",
        ),
        ("the blue\nherons, at abcdef0123456789", "the anon1s, at anon2"),
        ("Will\nMüller in myAdaLab", "Author 1 in myanon2Lab"),
        ("ada on adam, as root", "anon1 on adam, as root"),
        ("感谢王小明的帮助", "感谢anon1的帮助"),
        ("Qwen/Qwen3-8B", "anon1/Qwen3-8B"),
        ("(https://x.test/a?b=1), git@x.test:lab/a.git.", "(anon1), anon2."),
        ("https://arxiv.org/abs/2507.21919 pass@k m@1.5", "https://arxiv.org/abs/2507.21919 pass@k m@1.5"),
        ("0.1+g1a2b3c4 at 1a2b3c4d5e6f, not 1a2b3c5", "0.1+ganon1 at anon2, not 1a2b3c5"),
        ("9ada41f00c7e5b21", "9ada41f00c7e5b21"),
    ],
)
def test_what_a_text_becomes(mask, text, masked):
    assert mask.text(text) == masked


def test_keys_that_differ_stay_apart(mask):
    assert mask.data({"Will": ("ada", 1), "Müller": ["Will"]}) == {"anon1": ("anon2", 1), "anon3": ["anon1"]}


def test_an_object_whose_texts_cannot_be_reached_is_refused(mask):
    with pytest.raises(TypeError):
        mask.data([b"Will"])
