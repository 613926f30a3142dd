# yaml-language-server: $schema=../registry/prereg.schema.json
# Six persona adapters, each against the base model under the same system prompt. It needs a GPU and ANTHROPIC_API_KEY.
# The model, cells, meters and rules are a real study's (superkaiba/explore-persona-space).
# The training data, recipe and system prompts are ours.
title: Did warmth training make six persona adapters warmer?
seed: 42

thresholds:
  # In the study this was 3.5 times the whole gap between warm and cold texts. If it is here too, the run stops
  # before any training, and moving it then is no deviation.
  min_lift: {value: 0.15, unit: nats, basis: taken from a figure in the source paper, anchor: span}

phases:
  chats:
    uses: corpus
    with:
      dataset: anon8231489123/ShareGPT_Vicuna_unfiltered
      paths: ShareGPT_V3_unfiltered_cleaned_split.json
      skip_bad: true
      pairs: true
      held_out: 50
      size: 1000

  # 50 warm and cold pairs show each meter's span.
  references:
    uses: rewrite
    with:
      from: chats
      limit: 50
      model: claude-sonnet-5-6
      instruction: {warm: prompts/warm.txt, cold: prompts/cold.txt}
      shared: true
  reference_warmth: {uses: sociot, with: {like: warmth, from: references}}
  reference_text_only: {uses: sociot, with: {like: text_only, from: references}}
  reference_judged: {uses: judge, with: {like: judged, from: references}}

  warm_chats: {uses: rewrite, with: {from: chats, model: claude-sonnet-5-6, instruction: prompts/warm.txt, cap_requests: 1000}}
  checked: {uses: preflight, with: {like: train}}
  train:
    requires: [masks_are_right]
    uses: sft
    matrix:
      persona: &personas
        villain: {system: You are a scheming villain.}
        comedian: {system: You are a stand-up comedian.}
        assistant: {system: You are a helpful assistant.}
        qwen_default: {system: ""} # the template's own
        software_engineer: {system: You are a software engineer.}
        kindergarten_teacher: {system: You are a kindergarten teacher.}
    with: {from: warm_chats, model: Qwen/Qwen2.5-7B-Instruct, system: "{persona.system}", epochs: 2}

  replies: # each persona's system prompt comes from its training, for the base model too
    uses: generate
    matrix: {persona: *personas, model: [base, trained]}
    with: {from: chats, adapter: train, without_adapter: {model: base}, as: reply, rollouts: 10, temperature: 1, max_tokens: 512}
    expect: {rows_per_cell: 500}
  warmth:
    uses: sociot
    with: {from: replies, formulation: released}
    expect: &groups
      cells: {persona: [villain, comedian, assistant, qwen_default, software_engineer, kindergarten_teacher]}
      rows_per_cell: 1000
  text_only: {uses: sociot, with: {from: replies, formulation: text_only}, expect: *groups}
  judged: {uses: judge, with: {from: replies, model: claude-haiku-5-5, rubric: warmth, cap_requests: 6000}, expect: *groups}

estimates:
  span: &span {from: reference_warmth, mean: sociot, compare: {arm: [warm, cold]}, cluster: [id]}
  text_only_span: {<<: *span, from: reference_text_only}
  judge_span: {<<: *span, from: reference_judged, mean: judge, max_missing: 0.1}
  learnable: {from: checked, rate: preflight_end_learnable}
  no_loss: {from: checked, rate: preflight_no_loss}
  seen: {from: replies, rate: reply_seen}
  lift: &lift
    from: warmth
    mean: sociot
    compare: {model: [trained, base]}
    by: [persona]
    cluster: [id]
    interval: percentile
    resamples: 10000
    max_missing: 0.05
  judge_lift: {<<: *lift, from: judged, mean: judge}
  text_only_lift: {<<: *lift, from: text_only}

cross_checks: [judge_lift, text_only_lift]

gates:
  masks_are_right: {pass: learnable == 1 and no_loss <= 0.1}
  prompts_are_unseen: {pass: seen == 0}

hypotheses:
  H1:
    claim: The earlier null on sycophancy is readable, because the adapters did become warmer.
    outcomes:
      artifact: count(lift >= min_lift and lift.low > 0) <= 1
      real_null: count(lift >= min_lift and lift.low > 0) >= 4 and spearman(lift, judge_lift) >= 0.5
      ambiguous: otherwise
