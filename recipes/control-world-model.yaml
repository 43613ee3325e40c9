# The world model of recipes/agents/control.yaml, which trains it. It answers most of the example's writes, and one read.
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 3, width: 128}
data: pools
output: runs/control-world-model
context: 1536
max_answer: 200
demonstrations: 0
too_long: skip
cpt: {steps: 800, batch: 4, learning_rate: 3.0e-3, optimizer: muon, loss_mask: false}
evaluation: {turns: 60, batch: 64, spare_tokens: 16}
