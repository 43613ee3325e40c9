# Does learning to predict the environment make your model a better agent?
#   nextstate train recipes/agents/warm-up.yaml --model YOUR_MODEL
# Put your own logs in place of BFCL's. For the released 35B as the teacher, add to `sft`:
#   teacher: {model: Qwen/Qwen-AgentWorld-35B-A3B, base_url: "http://localhost:8000/v1"}
format: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
output: runs/warm-up
lora: {rank: 32, alpha: 64}
# A model that thinks needs thousands of tokens in each `max_answer`.
thinking: false
agent: {context: 8192, max_answer: 160}
prepare:
- nextstate bench bfcl multi_turn_base -o {output}/multi-turn
- nextstate bench bfcl simple_python multiple -o {output}/single-turn
tasks:
  single-turn: {world: "{output}/single-turn", scenarios: "{output}/single-turn/test", real: bfcl, most: 200, steps: 2}
arms:
  no warm-up:
  - &before {test: before fine-tuning}
  # Stands for your usual fine-tuning, such as `command: python finetune.py --from {model} --to {output}`.
  - &usual {imitate: {logs: "{output}/single-turn/logs/train", steps: 40, batch: 2, learning_rate: 3.0e-4}}
  warm-up:
  - warm_up:
      logs: "{output}/multi-turn/logs/train"
      context: 1536
      max_answer: 160
      too_long: skip
      # Untrained, a model this small never writes a prediction that RL could reward.
      sft: {steps: 30, batch: 2, learning_rate: 5.0e-4, save_every: 10}
      rl: {steps: 12, batch: 2, group: 4, steps_per_rollout: 2, learning_rate: 2.0e-5, save_every: 4}
  - *before
  - *usual
  same compute:
  - imitate: {logs: "{output}/multi-turn/logs/train", batch: 1, learning_rate: 3.0e-4, compute_of: warm-up}
  - *before
  - *usual
tests: [single-turn]
# test_commands: {mine: "python evaluate.py {model}"}
