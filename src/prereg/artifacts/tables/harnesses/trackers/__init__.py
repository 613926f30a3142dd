"""The runs that an experiment tracker has stored: MLflow, TensorBoard, or Weights & Biases.

Guarantees: no run is left out, the stored files are never changed, and nothing is sent anywhere.

Reading order:

1. `runs` is what all trackers have in common, and makes rows of it.
2. `mlflow_store`, `event_files` and `wandb_logs` each read one tracker's files, through its own library.
3. `reader` is the process in which they do so.
"""
