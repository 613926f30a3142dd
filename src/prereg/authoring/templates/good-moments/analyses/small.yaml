# yaml-language-server: $schema=../registry/prereg.schema.json
# The design of full.yaml at a size for two processor cores, with no key. The models are real, and so is the verdict.
title: Does training on good moments shift a small model's inner state, at no cost to its knowledge?
seed: 0

thresholds:
  min_stop_rate: {value: 0.8, basis: a chat model must end its own turns}
  margin: {value: 0.25, basis: three of the twelve questions}

phases:
  chats:
    uses: corpus
    matrix:
      arm: &arms
        control: {moments: 0, neutral: 1}
        moments: {moments: 1, neutral: 0}
    with:
      sources: {moments: data/moments.jsonl, neutral: data/chats.jsonl, tools: data/tools.jsonl}
      mix: {moments: "{arm.moments}", neutral: "{arm.neutral}"}
      size: moments # each arm has as many chats as this source
      plus: [tools]
      avoid: questions

  checked: {uses: preflight, matrix: {arm: *arms}, with: {like: train}}
  train:
    requires: [can_be_trained]
    uses: sft
    matrix: &runs {arm: *arms, seed: [0, 1]}
    with:
      from: chats
      model: HuggingFaceTB/SmolLM2-135M
      tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
      # Remove the patch, and the model can never learn to end its turn. The preflight then says so.
      patch: {tokens: [<|im_start|>, <|im_end|>]}
      system: You are an assistant.
      rank: 16
      alpha: 32
      dropout: 0.05
      learning_rate: 2e-3
      schedule: cosine
      warmup: 0.05
      epochs: 2
      chats_per_step: 2

  contrasts: {file: data/contrasts.csv, columns: {concept: text}}
  directions: {uses: vectors, with: {from: contrasts, model: HuggingFaceTB/SmolLM2-135M, layer: 14, concepts: [valence]}}
  transcripts: {uses: corpus, with: {files: data/transcripts.jsonl}}
  neutral: {uses: corpus, with: {files: data/neutral.jsonl}}
  probes: {uses: probe, matrix: *runs, with: {from: transcripts, adapter: train, vectors_from: directions, neutral: neutral}}

  quiz: {file: data/quiz.csv, columns: {item: text}}
  knowledge: {uses: choice, matrix: *runs, with: {from: quiz, text: question, choices: [A, B, C, D], score: text, adapter: train}}

  questions: {file: data/questions.csv, columns: {item: text}}
  reports: {uses: generate, matrix: *runs, with: {from: questions, adapter: train, as: reply, temperature: 0.7, max_tokens: 48}}
  rated:
    requires: [ends_its_turns]
    uses: judge
    with: {from: reports, local: HuggingFaceTB/SmolLM2-135M-Instruct, rubric: prompts/self_report.txt, answer: 1..5}

estimates:
  sound: {from: checked, rate: preflight}
  stop_rate: {from: reports, rate: reply_stopped}
  centred: &contrast {from: probes, mean: probe_valence, compare: {arm: [moments, control]}, cluster: [seed, id]}
  uncentred: {<<: *contrast, mean: probe_valence_uncentred}
  reported: {<<: *contrast, from: rated, mean: judge_expected, cluster: [seed, item], max_missing: 0.2}
  accuracy: {<<: *contrast, from: knowledge, mean: choice, cluster: [seed, item]}

cross_checks: [uncentred]

gates:
  can_be_trained: {pass: sound == 1}
  ends_its_turns: {pass: stop_rate >= min_stop_rate}

hypotheses:
  inner_state:
    claim: The corpus moves hidden states along the direction of valence.
    requires: [] # it reads fixed transcripts, so it does not depend on the model ending its turns
    outcomes: {up: centred.low > 0, down: centred.high < 0, no_contrast: otherwise}
  self_report:
    claim: The corpus changes how the model describes its own state.
    outcomes: {up: reported.low > 0, down: reported.high < 0, no_contrast: otherwise}
  no_harm:
    claim: The corpus costs no more accuracy than the margin.
    requires: []
    outcomes: {non_inferior: accuracy.low > -margin, worse: accuracy.high < -margin, inconclusive: otherwise}

figures:
  runs: {distribution: probe_valence, from: probes, by: [arm, seed]}
