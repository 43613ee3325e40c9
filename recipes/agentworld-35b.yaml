# Qwen-AgentWorld on your own logs. NOT RUN: its settings are a starting point.
#   torchrun --nproc-per-node 8 -m nextstate train recipes/agentworld-35b.yaml
format: 1
model: Qwen/Qwen-AgentWorld-35B-A3B
data: pools
output: runs/agentworld-35b
forms: [plain, grounded]
context: 32768
max_answer: 8192
too_long: skip
control_share: 0.2
held_out_faults: [unavailable, expired_credentials]
lora: {rank: 32, alpha: 64}
activation_checkpointing: true
fsdp: true
cpt: {batch: 32, learning_rate: 1.0e-4}
sft:
  batch: 32
  learning_rate: 5.0e-5
  teacher: {model: Qwen/Qwen-AgentWorld-35B-A3B, base_url: "http://localhost:8000/v1"}
  judge: &judge {model: gpt-5.2-2025-12-11, base_url: "https://api.openai.com/v1"}
rl: {batch: 16, learning_rate: 1.0e-5, save_every: 20, judge: *judge}
# Scoring runs on one device, which does not hold this model with room to spare. Serve it, and use `eval`.
evaluation: {turns: 0}
