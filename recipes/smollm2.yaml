# SmolLM2-135M on short turns, sized for a CPU. docs/results.md has its pools and its scores.
format: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: pools
output: runs/smollm2
forms: [plain]
context: 1536
max_answer: 320
demonstrations: 0
too_long: skip
control_share: 0.3
held_out_faults: [unavailable, expired_credentials]
lora: {rank: 32, alpha: 64}
cpt: {steps: 120, batch: 2, learning_rate: 1.0e-3, save_every: 10}
sft: {steps: 30, batch: 2, learning_rate: 5.0e-4, save_every: 10}
rl: {steps: 8, batch: 2, steps_per_rollout: 2, learning_rate: 2.0e-5, save_every: 4}
evaluation: {turns: 25, spare_tokens: 64}
