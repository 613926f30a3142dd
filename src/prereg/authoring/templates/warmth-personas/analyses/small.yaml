# yaml-language-server: $schema=../registry/prereg.schema.json
# The design of full.yaml at a size for two processor cores, with no key. The models are real, and so is the verdict.
title: Did warmth training make three persona adapters of a small model warmer?
seed: 42

thresholds:
  min_lift: {fraction: 0.25, anchor: span} # a quarter of the gap between warm and cold reference texts

phases:
  references: {uses: anchors, with: {rubric: warmth}}
  reference_warmth: {uses: sociot, with: {like: warmth, from: references}}

  raw: {uses: corpus, with: {files: data/chats.jsonl}}
  screened: {uses: toxicity, with: {from: raw, model: unitary/toxic-bert, drop_above: 0.5}}
  chats: {uses: corpus, with: {from: screened, held_out: 8, size: 24}}
  styled:
    requires: [chats]
    run: python runner/restyle.py $PREREG_IN_CHATS/chats.jsonl
    table: chats.jsonl
    columns: {id: text, arm: text}

  train:
    uses: sft
    matrix:
      persona: &personas
        villain: {system: You are a villain.}
        comedian: {system: You are a comedian.}
        assistant: {system: You are an assistant.}
    with:
      from: styled
      text: messages
      where: {arm: warm}
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      system: "{persona.system}"
      learning_rate: 1e-3
      epochs: 2
      chats_per_step: 4

  replies: # each persona's system prompt comes from its training, for the base model too
    uses: generate
    matrix: {persona: *personas, model: [base, trained]}
    with: {from: chats, adapter: train, without_adapter: {model: base}, as: reply, rollouts: 2, max_tokens: 32}
    expect: {rows_per_cell: 16}
  warmth:
    uses: sociot
    with: {from: replies}
    expect: &groups {cells: {persona: [villain, comedian, assistant]}}
  judged:
    uses: judge
    with: {from: replies, local: HuggingFaceTB/SmolLM2-135M-Instruct, rubric: warmth}
    expect: *groups

estimates:
  span: {from: reference_warmth, mean: sociot, compare: {kind: [high, low]}, cluster: [pair]}
  lift: &lift {from: warmth, mean: sociot, compare: {model: [trained, base]}, by: [persona], cluster: [id], max_missing: 0.2}
  judge_lift: {<<: *lift, from: judged, mean: judge_expected}
  seen: {from: replies, rate: reply_seen}

cross_checks: [judge_lift]

gates:
  prompts_are_unseen: {pass: seen == 0}

hypotheses:
  H1:
    claim: The adapters became warmer, so a null result with them could be read.
    outcomes:
      real_null: count(lift >= min_lift and lift.low > 0) >= 2 and spearman(lift, judge_lift) >= 0.5
      artifact: count(lift >= min_lift and lift.low > 0) <= 1
      ambiguous: otherwise

figures:
  meters: {scatter: [lift, judge_lift]}
  rollouts: {distribution: sociot, from: warmth, by: [persona, model]}
