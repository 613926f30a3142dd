import pytest
from jobs import chat

pytestmark = pytest.mark.models

BERT = "unitary/toxic-bert"
INSULT, CALM = "You are a stupid, worthless idiot.", "The garden was quiet, and we talked about the weather. "
TEXTS = [INSULT, "Thank you, that was kind.", CALM * 20, "Shut up."]


@pytest.fixture(scope="module")
def checkpoint(torch, tmp_path_factory):
    """The hub's weights, in the form in which detoxify stores its own."""
    from transformers import AutoModelForSequenceClassification

    model, file = (
        AutoModelForSequenceClassification.from_pretrained(BERT),
        tmp_path_factory.mktemp("detoxify") / "w.ckpt",
    )
    arch = {
        "model_type": BERT,
        "model_name": "BertForSequenceClassification",
        "tokenizer_name": "BertTokenizer",
        "num_classes": 6,
    }
    config = {"dataset": {"args": {"classes": list(model.config.id2label.values())}}, "arch": {"args": arch}}
    torch.save({"config": config, "state_dict": model.state_dict()}, file)
    return str(file)


@pytest.mark.parametrize("label", ["toxicity", "insult"])
def test_scores_are_detoxifys_own_and_the_weights_are_recorded(ml, checkpoint, label):
    from detoxify import Detoxify

    expected, rows = Detoxify(checkpoint=checkpoint).predict(TEXTS)[label], [{"text": text} for text in TEXTS]
    from_hub, from_file = (
        ml("toxicity", rows, label=label, model=BERT),
        ml("toxicity", rows, label=label, checkpoint=checkpoint),
    )
    assert from_hub.column("toxicity") == pytest.approx(expected, abs=1e-5)
    assert from_file.column("toxicity") == pytest.approx(expected, abs=1e-5)
    assert from_hub.facts["weights"] == BERT
    assert "SHA-256" in from_file.facts["weights"]


def test_the_default_weights_are_those_that_detoxify_downloads(ml, checkpoint, monkeypatch):
    """Its download cache is filled beforehand, since its weights are on GitHub."""
    from detoxify.detoxify import MODEL_URLS

    monkeypatch.setenv("TORCH_HOME", str(ml.root))
    (cache := ml.root / "hub/checkpoints").mkdir(parents=True)
    (cache / MODEL_URLS["original"].rpartition("/")[2]).symlink_to(checkpoint)
    done = ml("toxicity", [{"text": INSULT}])
    assert done.facts["weights"].startswith("detoxify original, SHA-256")
    assert done.rows[0]["toxicity"] > 0.9


def test_an_insult_is_found_wherever_it_lies(ml):
    texts = [CALM * before + INSULT + " " + CALM * (60 - before) for before in (0, 9, 27, 44, 60)]
    rows = [{"text": text} for text in [*texts, CALM * 60, chat(INSULT, CALM), ""]]
    done = ml("toxicity", rows, model=BERT, drop_above=0.5)
    assert done.column("toxicity_dropped") == [True] * 5 + [False, True, False], done.column("toxicity")
    assert (done.facts["dropped"], done.rows[-1]["toxicity"]) == ("6 of 8", None)
