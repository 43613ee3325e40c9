"""Prints the text that ms-swift would learn from."""

import json
import sys

from swift import get_processor, get_template, load_dataset

folder, model = sys.argv[1:]
tokenizer = get_processor(model, model_type="llama")
template = get_template(tokenizer, template_type="chatml")
template.set_mode("train")
rows, _ = load_dataset(f"{folder}/cpt.jsonl")
print(json.dumps([tokenizer.decode([id for id in template.encode(row)["labels"] if id >= 0]) for row in rows]))
