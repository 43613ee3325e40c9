"""Our GSPO trainer beside stock GRPOTrainer, with the same settings, model and prompts, each in its own process."""

import argparse
import json
import multiprocessing
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

GROUP = 8


def make_model(tokenizer, layers, width):
    import transformers

    heads = {"num_attention_heads": width // 64, "num_key_value_heads": max(width // 192, 1)}
    sizes = {"hidden_size": width, "intermediate_size": width * 8 // 3, "num_hidden_layers": layers}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=32_768, **heads, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config)


def measure(is_ours, prompt, answer, layers, width, steps, checkpointing):
    import datasets
    import torch
    import transformers
    import trl

    from nextstate.models.precision import gpu_has_bfloat16
    from nextstate.train.gspo import GSPO, SharedPromptTrainer
    from nextstate.train.scratch.model import train_tokenizer

    def now():
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    class Timed(SharedPromptTrainer if is_ours else trl.GRPOTrainer):
        def training_step(self, *arguments):
            marks.append([now()])
            loss = super().training_step(*arguments)
            marks[-1].append(now())
            return loss

        def compute_loss(self, model, inputs, **options):
            lengths.append(
                (inputs["prompt_mask"].sum(1).float().mean(), inputs["completion_mask"].sum(1).float().mean())
            )
            marks[-1].append(now())
            return super().compute_loss(model, inputs, **options)

    class AfterUpdate(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            marks[-1].append(now())

    transformers.set_seed(0)
    draw, marks, lengths = random.Random(0), [], []
    tokenizer = train_tokenizer(("".join(draw.choices("etaoinshrdlu  ", k=500)) for _ in range(400)), 4096)
    rows = [{"prompt": "".join(draw.choices("0123456789", k=prompt))} for _ in range(steps + 1)]  # A token a digit.
    with tempfile.TemporaryDirectory() as folder:
        settings = trl.GRPOConfig(
            folder,
            num_generations=GROUP,
            per_device_train_batch_size=GROUP,
            max_completion_length=answer,
            max_steps=steps + 1,
            activation_checkpointing=checkpointing,
            use_cpu=not torch.cuda.is_available(),
            bf16=gpu_has_bfloat16(),
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **GSPO,
        )
        trainer = Timed(
            make_model(tokenizer, layers, width),
            args=settings,
            reward_funcs=lambda completions, **_: [float(text.count("e")) for text in completions],
            train_dataset=datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
            callbacks=[AfterUpdate()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {
        "forward_and_backward": statistics.median(done - scoring for _, scoring, done, _ in marks[1:]),
        "whole_step": statistics.median(end - start for start, *_, end in marks[1:]),
        "gigabytes": (torch.cuda.max_memory_allocated() if torch.cuda.is_available() else on_host) / 1e9,
        "prompt_tokens": statistics.mean(float(pair[0]) for pair in lengths),
        "answer_tokens": statistics.mean(float(pair[1]) for pair in lengths),
    }


def main(**options):
    results = {}
    for name in ("stock", "ours"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[name] = pool.submit(measure, name == "ours", **options).result()
        print(
            json.dumps({"trainer": name} | {key: round(value, 3) for key, value in results[name].items()}), flush=True
        )
    keys = ("forward_and_backward", "whole_step", "gigabytes")
    print(
        json.dumps({"stock over ours": {key: round(results["stock"][key] / results["ours"][key], 2) for key in keys}})
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"prompt": 2048, "answer": 64, "layers": 4, "width": 384, "steps": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--checkpointing", action="store_true", help="of activations, in both")
    main(**vars(parser.parse_args()))
