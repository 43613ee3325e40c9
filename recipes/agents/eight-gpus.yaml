# An 8B agent in a world that the released 35B model simulates. NOT RUN: it needs eight 80 GB GPUs and vLLM.
# Four GPUs train, one generates for RL, one serves the tests, and two simulate.
#   pip install ".[vllm]"
#   CUDA_VISIBLE_DEVICES=6,7 vllm serve Qwen/Qwen-AgentWorld-35B-A3B --tensor-parallel-size 2 --max-model-len 131072 --language-model-only --reasoning-parser qwen3
#   nextstate train recipes/agents/eight-gpus.yaml --dry-run    # prints the command of the server for RL: start it
#   CUDA_VISIBLE_DEVICES=0,1,2,3 torchrun --nproc-per-node 4 -m nextstate train recipes/agents/eight-gpus.yaml
format: 1
model: Qwen/Qwen3-8B
output: runs/eight-gpus
lora: {rank: 32, alpha: 64}
activation_checkpointing: true
hardware: {gpus: [0, 1, 2, 3], gigabytes: 80}
agent: {context: 16384, max_answer: 2048}
tasks:
  train: &train
    world: my-world
    scenarios: varied/train
    model: Qwen/Qwen-AgentWorld-35B-A3B
    base_url: http://localhost:8000/v1
    gpus: [6, 7]
    steps: 50
    fault_share: 0.5
    faults:
    - {kind: rate_limit, probability: 0.5, times: 1, lasts: 2}
    - {kind: lost_reply, effect: write, times: 1}
    - {kind: pagination, effect: read}
    - {kind: partial_batch, effect: write, times: 1}
  test: {<<: *train, scenarios: varied/test}
stages:
- test: before
- agent_rl:
    tasks: train
    steps: 400
    batch: 16
    steps_per_rollout: 2
    learning_rate: 1.0e-5
    lean: true
    save_every: 20
    vllm: {base_url: "http://localhost:8001", gpus: [4]}
tests: [test]
test_server: {base_url: "http://localhost:8002", gpus: [5]}
