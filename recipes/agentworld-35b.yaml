# Qwen-AgentWorld on your own logs. NOT RUN: it needs eight 80 GB GPUs, and its settings are a starting point.
# Four GPUs train, two generate for RL, and two hold the teacher. `nextstate export` is the route to more.
#   pip install ".[vllm]"
#   nextstate train recipes/agentworld-35b.yaml --dry-run    # prints the command of the server for RL: start it
#   CUDA_VISIBLE_DEVICES=6,7 vllm serve Qwen/Qwen-AgentWorld-35B-A3B --tensor-parallel-size 2 --max-model-len 65536 --language-model-only --reasoning-parser qwen3
#   CUDA_VISIBLE_DEVICES=0,1,2,3 torchrun --nproc-per-node 4 -m nextstate train recipes/agentworld-35b.yaml
format: 1
model: Qwen/Qwen-AgentWorld-35B-A3B
data: pools
output: runs/agentworld-35b
forms: [plain, grounded]
context: 32768
thinking: true
max_answer: 8192
too_long: skip
control_share: 0.2
held_out_faults: [unavailable, expired_credentials]
lora: {rank: 32, alpha: 64}
activation_checkpointing: true
fsdp: true
hardware: {gpus: [0, 1, 2, 3], gigabytes: 80}
cpt: {batch: 32, learning_rate: 1.0e-4}
sft:
  batch: 32
  learning_rate: 5.0e-5
  teacher: {model: Qwen/Qwen-AgentWorld-35B-A3B, base_url: "http://localhost:8000/v1", gpus: [6, 7]}
  judge: &judge {model: gpt-5.2-2025-12-11, base_url: "https://api.openai.com/v1"}
rl:
  batch: 16
  learning_rate: 1.0e-5
  save_every: 20
  judge: *judge
  vllm: {base_url: "http://localhost:8001", gpus: [4, 5], tensor_parallel: 2}
# Scoring runs on one device, which does not hold this model with room to spare. Serve it, and use `eval`.
evaluation: {turns: 0}
