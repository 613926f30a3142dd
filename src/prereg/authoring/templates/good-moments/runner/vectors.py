"""A probe vector: the mean state on cheerful sentences less that on gloomy ones.

If you have vectors already, give the `probe` phase `vectors: FILE` and drop this phase.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

name, layer = sys.argv[1], int(sys.argv[2])
model = AutoModel.from_pretrained(name, device_map="auto", use_kernels=False)
tokenizer = AutoTokenizer.from_pretrained(name)


@torch.inference_mode()
def state(text: str) -> np.ndarray:
    states = model(**tokenizer(text, return_tensors="pt").to(model.device), output_hidden_states=True)
    return states.hidden_states[layer][0, 1:].float().mean(0).cpu().numpy()  # the first token is an outlier


with open("data/contrasts.csv", encoding="utf-8") as file:
    gaps = [state(row["high"]) - state(row["low"]) for row in csv.DictReader(file)]
np.save(Path(os.environ["PREREG_OUT"], "vectors.npy"), np.mean(gaps, axis=0))
