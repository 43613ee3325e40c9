# SmolLM2-135M on short turns, sized for a CPU. Check its cost with --dry-run.
format: 1
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: pools
output: runs/smollm2
forms: [plain]
context: 1280
max_answer: 320
too_long: skip
control_share: 0.3
held_out_faults: [unavailable, expired_credentials]
cpt: {steps: 150, batch: 2, learning_rate: 3.0e-4, save_every: 25}
sft: {steps: 50, batch: 2, learning_rate: 1.0e-4, save_every: 25}
rl: {steps: 12, batch: 2, steps_per_rollout: 2, learning_rate: 5.0e-6, save_every: 4}
evaluation: {turns: 30}
