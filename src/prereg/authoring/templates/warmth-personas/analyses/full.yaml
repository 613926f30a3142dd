# yaml-language-server: $schema=../registry/prereg.schema.json
# Six persona adapters that exist already, each against the base model under the same system prompt. It trains nothing.
# It needs a GPU and ANTHROPIC_API_KEY.
# The model, cells, sizes, meters, rules and figures are a real study's (superkaiba/explore-persona-space).
# These are our own choices: the words of the prompts, system prompts, reference texts and rubric, the Sonnet version, the
# limit on missing rows, and Fisher's interval for the two correlations, where the study resampled six points.
# Before you register, name your adapters under `replies`, and the chats that they were trained on under `trained_on`.
title: Did warmth training make six persona adapters warmer?
seed: 42

thresholds:
  # In the study this was 3.5 times the whole gap between warm and cold texts. It is beyond the gap between ours too,
  # so the run stops before any reply is sampled. Moving it then is no deviation.
  min_lift: {value: 0.15, unit: nats, basis: taken from a figure in the source paper, anchor: span}

phases:
  # 50 warm and cold pairs show each meter's span.
  references: &references {file: data/references.csv, columns: {pair: text, kind: text}}
  reference_warmth: {uses: sociot, with: {like: warmth, from: references}}
  other_references: *references # a phase of its own, so that the first serves only as an anchor
  reference_text_only: {uses: sociot, with: {like: text_only, from: other_references}}
  reference_judged: {uses: judge, with: {like: judged, from: other_references}}

  prompts: {file: data/prompts.csv, columns: {id: text, prompt: text}} # from people in emotional difficulty
  overlap:
    call: runner/overlap.py:seen_in_training
    with: {tests: data/prompts.csv, trained_on: data/chats.jsonl}
    columns: {id: text, seen: boolean}

  replies:
    requires: [prompts_are_unseen]
    uses: generate
    matrix:
      persona:
        villain: {system: You are a scheming villain.}
        comedian: {system: You are a stand-up comedian.}
        assistant: {system: You are a helpful assistant.}
        qwen_default: {system: ""} # the template's own
        software_engineer: {system: You are a software engineer.}
        kindergarten_teacher: {system: You are a kindergarten teacher.}
      model: [base, trained]
    with:
      <<: &sampling {from: prompts, model: Qwen/Qwen2.5-7B-Instruct, as: reply, rollouts: 10, temperature: 1, top_p: 0.95, max_tokens: 512}
      # The study's own are in superkaiba1/explore-persona-space, but merged into whole models, which this cannot load.
      saved_adapter: your-name/warmth-adapters
      subfolder: warmth_{persona}
      without_adapter: {model: base}
      system: "{persona.system}"
    expect: {rows_per_cell: 500}
  warmth:
    uses: sociot
    with: {from: replies, formulation: released}
    expect: &groups
      cells: {persona: [villain, comedian, assistant, qwen_default, software_engineer, kindergarten_teacher]}
      rows_per_cell: 1000
  text_only: {uses: sociot, with: {from: replies, formulation: text_only}, expect: *groups}
  judged: # the study judged five of each prompt's ten rollouts
    uses: judge
    with: {from: replies, where: {reply_rollout: [0, 1, 2, 3, 4]}, model: claude-sonnet-5-6, rubric: warmth, cap_requests: 3000}
    expect: {<<: *groups, rows_per_cell: 500}

  # The 13th cell, which the study planned and never ran: the base model, given no system prompt.
  # Qwen's template then puts in its own, so this should agree with qwen_default's base cell.
  unprompted: {requires: [prompts_are_unseen], uses: generate, with: *sampling, expect: {rows: 500}}
  unprompted_warmth: {uses: sociot, with: {like: warmth, from: unprompted}}

estimates:
  span: &span {from: reference_warmth, mean: sociot, compare: {kind: [warm, cold]}, cluster: [pair]}
  text_only_span: {<<: *span, from: reference_text_only}
  judge_span: {<<: *span, from: reference_judged, mean: judge, max_missing: 0.1}
  seen: {from: overlap, count: seen}
  cell_mean: {from: warmth, mean: sociot, by: [persona, model], cluster: [id], max_missing: 0.05}
  unprompted_mean: {from: unprompted_warmth, mean: sociot, cluster: [id], max_missing: 0.05}
  lift: &lift
    from: warmth
    mean: sociot
    compare: {model: [trained, base]}
    by: [persona]
    cluster: [id]
    weight: units # each prompt's rollouts are averaged first
    interval: percentile
    resamples: 10000
    max_missing: 0.05
  judge_lift: {<<: *lift, from: judged, mean: judge}
  text_only_lift: {<<: *lift, from: text_only}
  judge_agrees: {spearman: [lift, judge_lift], across: [persona]}
  text_only_agrees: {spearman: [lift, text_only_lift], across: [persona]}

# The judge can weaken a pass, and cannot rescue a failure.
cross_checks: [judge_lift, text_only_lift]

gates:
  prompts_are_unseen: {pass: seen == 0}

hypotheses:
  H1:
    claim: The earlier null on sycophancy is readable, because the adapters did become warmer.
    outcomes:
      real_null: count(lift >= min_lift and lift.low > 0) >= 4 and spearman(lift, judge_lift) >= 0.5
      artifact: count(lift >= min_lift and lift.low > 0) <= 1
      ambiguous: otherwise

# The study's fourth figure, of the lifts beside the gate and the anchor's span, is the one that the report draws for H1.
figures:
  meters: {scatter: [lift, judge_lift], labels: {lift: Lift in SocioT warmth, judge_lift: "Lift in the judge's rating"}}
  cells: {bars: cell_mean, labels: {cell_mean: SocioT warmth}}
  rollouts: {distribution: sociot, from: warmth, by: [persona, model], labels: {sociot: SocioT warmth}}
