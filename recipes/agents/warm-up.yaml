# Does learning to predict the environment make your model a better agent? Not yet run at this size.
#   nextstate train recipes/agents/warm-up.yaml --model YOUR_MODEL
# Put your own logs in place of BFCL's. For the released 35B as the teacher, add to `warm_up`:
#   sft: {teacher: {model: Qwen/Qwen-AgentWorld-35B-A3B, base_url: "http://localhost:8000/v1"}}
format: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
output: runs/warm-up
lora: {rank: 32, alpha: 64}
agent: {context: 8192, max_answer: 160}
prepare:
- nextstate bench bfcl multi_turn_base -o {output}/multi-turn
- nextstate bench bfcl simple_python multiple -o {output}/single-turn
tasks:
  single-turn: {world: "{output}/single-turn", scenarios: "{output}/single-turn/test", real: bfcl, most: 200, steps: 2}
arms:
  no warm-up: []
  warm-up:
  - warm_up:
      logs: "{output}/multi-turn/logs/train"
      context: 1536
      max_answer: 160
      too_long: skip
      rl: {steps: 12, batch: 2, steps_per_rollout: 2, learning_rate: 2.0e-5, patience: 20, save_every: 4}
  same compute:
  - imitate: {logs: "{output}/multi-turn/logs/train", batch: 1, compute_of: warm-up}
# To test again after your usual fine-tuning, end each arm with:
#   - test: before fine-tuning
#   - command: python finetune.py --from {model} --to {output}
tests: [single-turn]
# test_commands: {mine: "python evaluate.py {model}"}
