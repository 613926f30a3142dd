"""Packing, fused layers and CUDA graphs change results only by rounding, on a processor and on a GPU.

The expected values come from transformers' and peft's own code, on one sequence at a time in float32.
"""

import copy
from functools import partial

import pytest
from jobs import chat

ON_BOTH = [pytest.param("cpu", marks=pytest.mark.models), pytest.param("cuda", marks=pytest.mark.gpu)]
PACKABLE = {
    "llama": {},
    "qwen2": {"num_key_value_heads": 1},
    "qwen3": {"head_dim": 16, "num_key_value_heads": 4},
    "gemma3_text": {
        "head_dim": 8,
        "sliding_window": 20,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    },
    "mixtral": {"num_local_experts": 2},
}
UNPACKABLE = {
    "gemma2": {"head_dim": 8},
    "lfm2": {"layer_types": ["conv", "full_attention", "conv"]},
    "bloom": {},
    "llama4_text": {"head_dim": 8, "attention_chunk_size": 20, "intermediate_size_mlp": 32},
}
PLAIN_LORA = [
    {"lora_alpha": 20, "lora_dropout": 0.5},
    {"use_rslora": True},
    {"target_modules": ["v_proj", "lm_head"]},
    {"target_modules": ["q_proj"], "layers_to_transform": [1]},
    {"target_modules": ".*mlp.*proj", "exclude_modules": ["up_proj"]},
]
TOLERANCE = {"cpu": 1e-4, "cuda": 0.05}


def small_model(torch, kind, **options):
    """Return a model whose norms and biases have random values too, as a trained model's do."""
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4}
    shape |= {"num_key_value_heads": 2, "vocab_size": 128, "initializer_range": 0.1}
    config = AutoConfig.for_model(kind, pad_token_id=0, bos_token_id=1, eos_token_id=2, **shape | options)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        if weight.dim() == 1:
            weight += 0.2 * torch.randn_like(weight)
    return model


def with_adapter(model, **options):
    from peft import LoraConfig, get_peft_model

    layers = ["q_proj", "k_proj", "o_proj", "up_proj", "down_proj"][
        : 3 if "Mixtral" in str(type(model)) else 5
    ]
    config = LoraConfig(r=8, lora_alpha=3, target_modules=layers, init_lora_weights=False, **options)
    return get_peft_model(model, config).get_base_model().eval()


def copy_to(torch, model, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    return copy.deepcopy(model).to(device, torch.bfloat16 if device == "cuda" else torch.float32)


def relative_error(actual, expected):
    return ((actual.float().cpu() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("device", ON_BOTH)
@pytest.mark.parametrize("kind", PACKABLE)
def test_a_packed_batch_gives_each_reply_the_logits_that_it_has_alone(torch, monkeypatch, kind, device):
    from prereg.llm.models.acceleration.fused.layers import fused_layers
    from prereg.llm.models.acceleration.fused.lora import fused_lora
    from prereg.llm.models.generation import packed_batch
    from prereg.llm.models.generation.engine import ReplyRequest

    monkeypatch.setattr(packed_batch, "_PROMPT_TOKENS_PER_PASS", 40)
    plain = with_adapter(small_model(torch, kind, **PACKABLE[kind]))
    model = copy_to(torch, plain, device)
    lengths = torch.tensor([5, 30, 17, 30, 1])
    ids = torch.randint(3, 128, (5, 60))
    ids[3, :30] = ids[1, :30]
    expected = plain(ids).logits.detach()
    requests = [ReplyRequest(row[:length].tolist(), 0) for row, length in zip(ids, lengths, strict=True)]
    rows = torch.arange(5)
    with torch.inference_mode(), fused_lora(model), fused_layers(model):
        batch = packed_batch.PackedBatch(model, requests, max_tokens=30)
        for step in range(30):
            assert relative_error(batch.logits, expected[rows, lengths[rows] + step - 1]) < TOLERANCE[device]
            if step in (8, 20):
                kept = torch.tensor([1, 3, 4] if step == 8 else [0, 1])
                batch.keep_rows(kept.to(device))
                rows = rows[kept]
            batch.advance(ids[rows, lengths[rows] + step].to(device))
    assert bool(batch._replay) == (device == "cuda") or kind == "mixtral"


@pytest.mark.parametrize("device", ON_BOTH)
@pytest.mark.parametrize("kind", PACKABLE)
def test_a_packed_micro_batch_gives_the_gradients_of_its_chats_one_by_one(torch, kind, device):
    from prereg.llm.models.acceleration.fused.layers import fused_layers
    from prereg.llm.models.acceleration.fused.lora import fused_lora
    from prereg.llm.models.acceleration.packing import packed_attention
    from prereg.llm.models.training.micro_batches import StepChats, packed_micro_batches

    plain = with_adapter(small_model(torch, kind, **PACKABLE[kind]))
    model = copy_to(torch, plain, device)
    lengths = [50, 23, 4]
    ids = torch.randint(3, 128, (3, 50))
    for row, length in zip(ids, lengths, strict=True):
        plain(row[None, :length], labels=row[None, :length], num_items_in_batch=1).loss.backward()
    [batch] = packed_micro_batches(StepChats(ids.to(device), ids.to(device), lengths), 100)
    with fused_lora(model), fused_layers(model, for_training=True), packed_attention(model):
        model(**batch.inputs, num_items_in_batch=1).loss.backward()
    actual, expected = (
        torch.cat([weight.grad.flatten() for weight in each.parameters() if weight.requires_grad])
        for each in (model, plain)
    )
    assert relative_error(actual, expected) < TOLERANCE[device]


@pytest.mark.models
def test_dropout_in_a_fused_layer_has_the_gradient_of_its_own_mask(torch):
    from prereg.llm.models.acceleration.fused import lora

    layer = with_adapter(small_model(torch, "qwen2"), lora_dropout=0.3).model.layers[0].self_attn.k_proj
    layer.double().train()

    def forward(inputs, *_):
        torch.manual_seed(1)
        return lora.forward(layer, inputs)

    inputs = torch.randn(3, 32, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        forward, (inputs, layer.lora_A.default.weight, layer.lora_B.default.weight)
    )
    with_dropout = forward(inputs)
    layer.eval()
    assert not torch.allclose(with_dropout, forward(inputs))
    assert torch.allclose(layer(inputs), forward(inputs))


@pytest.mark.models
@pytest.mark.parametrize(
    "options",
    [
        *PLAIN_LORA,
        {"use_dora": True},
        {"init_lora_weights": "pissa"},
        {"lora_bias": True},
        {"modules_to_save": ["norm"]},
        {"alpha_pattern": {"q_proj": 100}},
        {"target_modules": ["embed_tokens", "q_proj"]},
    ],
    ids=str,
)
def test_each_variant_of_lora_gives_the_logits_that_peft_gives(torch, tmp_path, options):
    from peft import LoraConfig, get_peft_model

    from prereg.llm.models.acceleration.fused.layers import fused_layers
    from prereg.llm.models.adapters import under_adapter

    config = LoraConfig(**{"target_modules": "all-linear"} | options)
    trained = get_peft_model(small_model(torch, "qwen2"), config).eval()
    for weight in trained.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    trained.save_pretrained(tmp_path, save_embedding_layers=False)
    ids = torch.arange(3, 20)[None]
    model = small_model(torch, "qwen2")
    bare_logits, bare_bytes = model(ids).logits, model.get_memory_footprint()
    with under_adapter(model, tmp_path), fused_layers(model), torch.inference_mode():
        assert relative_error(model(ids).logits, trained(ids).logits) < TOLERANCE["cpu"]
        assert model.get_memory_footprint() > bare_bytes
        assert hasattr(model, "peft_config") == (options not in PLAIN_LORA)
    if options in PLAIN_LORA:
        assert torch.equal(model(ids).logits, bare_logits)
        assert model.get_memory_footprint() == bare_bytes


@pytest.mark.parametrize("device", ON_BOTH)
@pytest.mark.parametrize("row_count", [50, 500])
def test_an_update_below_the_rounding_of_bfloat16_keeps_its_effect_on_average(torch, row_count, device):
    from prereg.llm.models.acceleration.cuda_graphs import record
    from prereg.llm.models.acceleration.fused import lora

    model = small_model(torch, "llama", intermediate_size=4096, num_hidden_layers=1)
    exact = with_adapter(model).model.layers[0].mlp.up_proj.requires_grad_(False)
    exact.lora_B.default.weight *= 2e-3
    layer = copy_to(torch, exact, device).bfloat16()
    inputs = torch.randn(row_count, 32)
    effect = exact(inputs) - exact.base_layer(inputs)
    rounded = inputs.to(device, torch.bfloat16)

    def surviving_share(outputs):
        change = (outputs.float() - layer.base_layer(rounded).float()).cpu()
        return ((change * effect).sum() / effect.square().sum()).item()

    with torch.inference_mode():
        assert surviving_share(layer(rounded)) < 0.5
        step = partial(lora.forward, layer, rounded)
        if device == "cuda":
            step = record(step)
        assert surviving_share(step()) == pytest.approx(1, abs=0.05)


@pytest.mark.models
@pytest.mark.parametrize("uses", ["choice", "generate"])
def test_a_phase_adds_its_adapter_before_rounding(ml, monkeypatch, uses):
    from peft.tuners.lora import Linear
    from tiny import random_adapter

    adapter = random_adapter("tiny", ml.root / "adapter", 0)
    monkeypatch.setattr(Linear, "forward", lambda *_: pytest.fail("peft's layer rounds twice"))
    tables = {"given": [{"prompt": "Is it?", "choices": ["yes", "no"], "answer": "A"}], "trained": adapter}
    options = {"max_tokens": 2} if uses == "generate" else {}
    assert len(ml(uses, tables, model="./tiny", text="prompt", adapter="trained", **options).rows) == 1


@pytest.mark.models
def test_only_layers_that_match_a_formula_are_fused_and_all_are_put_back(torch):
    from transformers.models.cohere import modeling_cohere
    from transformers.models.llama import modeling_llama

    from prereg.llm.models.acceleration.fused import gated_mlp
    from prereg.llm.models.acceleration.fused.layers import fused_layers
    from prereg.llm.models.acceleration.fused.lora import fused_lora

    llama = with_adapter(small_model(torch, "llama"))
    others = [with_adapter(small_model(torch, "cohere", hidden_act="gelu"), use_dora=True)]
    model = torch.nn.ModuleList([llama, *others])

    def fused(model):
        return {type(layer).__name__ for layer in model.modules() if "forward" in vars(layer)}

    before = fused(model), modeling_llama.apply_rotary_pos_emb
    with fused_lora(model), fused_layers(model):
        assert fused(llama) - before[0] == {"Linear", "LlamaRMSNorm"}
        assert not any("Norm" in name for name in fused(others[0]))
        assert isinstance(modeling_llama.apply_rotary_pos_emb, partial)
        assert not isinstance(modeling_cohere.apply_rotary_pos_emb, partial)  # It pairs neighbours.
    assert (fused(model), modeling_llama.apply_rotary_pos_emb) == before
    assert [gated_mlp.is_swiglu(each.model.layers[0].mlp) for each in model] == [True, False]


@pytest.mark.parametrize("device", ON_BOTH)
@pytest.mark.parametrize("kind", [*UNPACKABLE, "llama"])
def test_a_model_that_cannot_be_packed_is_padded_and_gives_the_replies_of_transformers(torch, kind, device):
    from prereg.llm.models.acceleration.packing import packable_layers
    from prereg.llm.models.generation.engine import ReplyRequest, SamplingSettings
    from prereg.llm.models.generation.transformers_engine import TransformersEngine

    # On a GPU, float32 alone rules packing out.
    model = copy_to(torch, small_model(torch, kind, **UNPACKABLE.get(kind, {})), device).float()
    assert bool(packable_layers(model)) == (kind == "llama" and device == "cpu")
    stops = list(range(2, 12))
    prompts = [torch.randint(12, 128, (1, length), device=device) for length in (3, 25, 9, 14)]
    engine = TransformersEngine(model, SamplingSettings(0, 1, None, 20), set(stops))
    replies = engine.complete([ReplyRequest(prompt[0].tolist(), 0) for prompt in prompts])
    for prompt, reply in zip(prompts, replies, strict=True):
        expected = model.generate(prompt, do_sample=False, max_new_tokens=20, eos_token_id=stops)
        assert reply == expected[0, prompt.shape[1] :].tolist()


@pytest.mark.models
def test_a_model_that_cannot_be_packed_trains_to_the_same_loss_in_any_micro_batches(ml):
    from tiny import tiny

    tiny(ml.root / "recurrent", "lfm2", **UNPACKABLE["lfm2"])
    rows = [{"messages": chat("Hi", "word " * count)} for count in range(1, 9)]
    recipe = {"model": "./recurrent", "chats_per_step": 4, "learning_rate": 0.01}
    one_by_one = ml("sft", rows, micro_batch_tokens=1, **recipe).column("loss")
    assert ml("sft", rows, **recipe).column("loss") == pytest.approx(one_by_one, abs=1e-4)


@pytest.mark.parametrize("device", ON_BOTH)
@pytest.mark.parametrize("vocabulary_size", [1024, 1000, 997])
def test_a_uniform_number_draws_the_token_at_that_point_of_the_distribution(torch, vocabulary_size, device):
    from prereg.llm.models.generation.engine import SamplingSettings
    from prereg.llm.models.generation.sampling import draw_tokens

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    logits = torch.full((vocabulary_size,), -torch.inf)
    logits[[3, 255, 256, 900]] = torch.tensor([0.1, 0.2, 0.3, 0.4]).log()
    token_at = {0: 900, 0.39: 900, 0.41: 256, 0.69: 256, 0.71: 255, 0.89: 255, 0.91: 3, 1 - 2**-53: 3}
    uniforms = torch.tensor(list(token_at), dtype=torch.float64, device=device)
    tokens = draw_tokens(
        logits.to(device).expand(len(uniforms), -1), uniforms, SamplingSettings(1, 1, None, 1)
    )
    assert tokens.tolist() == list(token_at.values())


@pytest.mark.models
def test_layers_that_read_one_input_are_computed_together_and_once_each(torch):
    from prereg.llm.models.acceleration.fused.layers import fused_layers

    model = small_model(torch, "llama", num_hidden_layers=1)
    attention = model.model.layers[0].self_attn
    events = []
    for name, layer in attention.named_children():

        def forward(inputs, name=name, usual=layer.forward):
            events.append(name[0])
            return usual(inputs)

        layer.forward = forward
    attention.q_proj.register_forward_hook(lambda *_: events.append("|"))
    texts = torch.randint(3, 128, (2, 1, 9))
    expected = [model(ids).logits for ids in texts]
    events.clear()
    with fused_layers(model):
        for ids, logits in zip(texts, expected, strict=True):
            assert relative_error(model(ids).logits, logits) < TOLERANCE["cpu"]
        assert "".join(events) == "q|kvo" + "qkv|o"
        first, second = torch.randn(2, 32).unbind()
        attention.q_proj(first)
        assert relative_error(attention.k_proj(second), attention.k_proj.weight @ second) < TOLERANCE["cpu"]


@pytest.mark.gpu
@pytest.mark.parametrize("row_count", [3, 60, 300])
def test_layers_side_by_side_never_overwrite_each_others_results(torch, row_count):
    from prereg.llm.models.acceleration.fused.layers import fused_layers
    from prereg.llm.models.acceleration.fused.lora import fused_lora
    from prereg.llm.models.generation.engine import ReplyRequest
    from prereg.llm.models.generation.packed_batch import PackedBatch

    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "initializer_range": 0.02}
    model = copy_to(torch, with_adapter(small_model(torch, "qwen2", **sizes)), "cuda")
    with torch.inference_mode(), fused_lora(model), fused_layers(model):
        batch = PackedBatch(model, [ReplyRequest([5, 6], 0)] * row_count, max_tokens=30)
        for tokens in torch.randint(3, 128, (29, row_count), device="cuda"):
            batch._tokens.copy_(tokens)
            in_turn = batch._step().float().cpu()
            batch.advance(tokens)
            assert batch._replay and relative_error(batch.logits, in_turn) < 0.02


@pytest.mark.gpu
def test_gpt2_in_float16_gives_the_likelihoods_of_float32(torch):
    from prereg.llm.models.scoring.half_precision import HalfPrecisionScorer
    from prereg.llm.models.scoring.likelihood import LikelihoodScorer

    model = copy_to(torch, small_model(torch, "gpt2", initializer_range=0.2), "cuda").float()
    texts = [torch.randint(3, 128, (length,)).tolist() for length in (5, 40, 23)]
    expected = LikelihoodScorer(model).log_probabilities(texts, [1, 1, 1])
    half = HalfPrecisionScorer(model, torch.float16, texts[1])
    assert half.log_probabilities(texts, [1, 1, 1]) == pytest.approx(expected, abs=0.03)
    assert (LikelihoodScorer(model).log_probabilities(texts, [1, 1, 1]) == expected).all()


@pytest.mark.gpu
@pytest.mark.parametrize("score", ["letter", "text"])
def test_a_gpu_gives_each_choice_the_probability_that_a_processor_does(ml, torch, monkeypatch, score):
    from tiny import random_adapter

    from prereg.llm.models.memory import make_room

    if not torch.cuda.is_available():
        pytest.skip("it needs a GPU")
    choices = ["yes", "no", "it is hard to say"]
    rows = [
        {"prompt": "Is it " + "very " * count + "so?", "choices": choices, "answer": "A"}
        for count in range(9)
    ]
    tables = {"given": rows, "trained": random_adapter("tiny", ml.root / "adapter", 0)}

    def probabilities(dtype):
        options = {"model": "./tiny", "text": "prompt", "adapter": "trained", "score": score, "dtype": dtype}
        return ml("choice", tables, **options).column("choice_probability")

    exact, rounded = probabilities("float32"), probabilities("bfloat16")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    make_room()
    expected = probabilities("float32")
    make_room()
    assert exact == pytest.approx(expected, abs=1e-4)
    assert rounded == pytest.approx(expected, abs=0.05)


@pytest.mark.gpu
def test_a_gpu_writes_the_same_files_when_a_cell_is_resumed_or_run_again(ml, torch):
    if not torch.cuda.is_available():
        pytest.skip("it needs a GPU")

    def kill(progress):
        if progress.startswith(("3 of", "100 of")):
            raise KeyboardInterrupt

    def check(uses, tables, **options):
        whole = ml(uses, tables, model="./tiny", **options)
        with pytest.raises(KeyboardInterrupt):
            ml(uses, tables, model="./tiny", work=uses, on_progress=kill, **options)
        resumed = ml(uses, tables, model="./tiny", work=uses, **options)
        assert len(resumed.progress) < len(whole.progress)
        for file in whole.out.iterdir():
            assert (resumed.out / file.name).read_bytes() == file.read_bytes()
        return whole

    # The chats are long enough for several of the kernel's blocks to add to one gradient.
    rows = [{"messages": chat("Count.", " ".join(map(str, range(start, 200))))} for start in range(20)]
    trained = check("sft", rows, chats_per_step=4, dropout=0.1, learning_rate=0.01, checkpoint_seconds=0)
    tables = {"given": [{"prompt": "Count."}, {"prompt": "Stop counting."}], "trained": trained.out}
    replies = check("generate", tables, adapter="trained", rollouts=100, max_tokens=40, batch_size=100)
    assert len(set(replies.column("generate"))) == 200
