#!/bin/sh
# Writes the logs in this folder again. It needs the tools of tests/tools/requirements-evals.txt.
set -e
here=$(cd "$(dirname "$0")" && pwd)
cd "$(mktemp -d)"  # outside the repository, whose address a log would record
cp "$here"/tasks/*.* .

sums() {
    name=$1
    shift
    inspect eval sums.py --model mockllm/model --display none --log-dir "$name" --log-format "${name#*.}" "$@"
    cp "$name"/*."${name#*.}" "$here/$name"
}
sums epochs.eval --epochs 2
sums one_error.json -T broken=4 --no-fail-on-error
sums stopped.eval -T broken=4 --max-samples 1
sums never_started.eval -T broken=1 -T count=1
sums no_samples.eval --no-log-samples

lm_eval --model dummy --tasks said,picked --include_path . --log_samples --output_path lm
cp lm/*/samples_said_*.jsonl "$here/two_filters.jsonl"
cp lm/*/samples_picked_*.jsonl "$here/one_filter.jsonl"
