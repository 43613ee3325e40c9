"""Prints the text that LLaMA-Factory would learn from."""

import json
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

# Their published builds fail beside a torch for CPUs, and text needs neither.
sys.modules |= {"torchaudio": module_from_spec(ModuleSpec("torchaudio", None)), "torchvision": None}

from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
from llamafactory.hparams import get_train_args
from llamafactory.model import load_tokenizer

folder, model = sys.argv[1:]
options = {"model_name_or_path": model, "template": "chatml", "stage": "sft", "do_train": True, "output_dir": "out"}
options |= {"dataset_dir": folder, "dataset": "nextstate_cpt", "mask_history": True, "use_cpu": True}
model_args, data_args, training_args, *_ = get_train_args(options | {"report_to": "none"})
parts = load_tokenizer(model_args)
template = get_template_and_fix_tokenizer(parts["tokenizer"], data_args)
rows = get_dataset(template, model_args, data_args, training_args, "sft", **parts)["train_dataset"]
print(json.dumps([parts["tokenizer"].decode([id for id in row["labels"] if id >= 0]) for row in rows]))
