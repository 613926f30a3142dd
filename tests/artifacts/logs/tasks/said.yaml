# An lm-evaluation-harness task with two filters. The dummy model always says "lol".
task: said
dataset_path: json
dataset_kwargs: {data_files: {test: words.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: question
doc_to_target: answer
generation_kwargs: {until: ["."]}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
filter_list:
  - {name: as-said, filter: [{function: take_first}]}
  - {name: shouted, filter: [{function: uppercase}, {function: take_first}]}
