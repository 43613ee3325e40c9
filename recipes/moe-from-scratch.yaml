# A Qwen3-MoE of about two million parameters, with its own tokenizer. Check its cost with --dry-run.
format: 1
scratch: {vocabulary: 4096, layers: 4, width: 128, experts: 8}
data: pools
output: runs/moe-from-scratch
forms: [plain]
context: 2048
max_answer: 680
too_long: skip
control_share: 0.3
held_out_faults: [unavailable, expired_credentials]
cpt: {steps: 2000, batch: 8, micro_batch: 4, learning_rate: 3.0e-3}
sft: {steps: 300, batch: 8, micro_batch: 4, learning_rate: 5.0e-4}
rl: {steps: 100, batch: 4, learning_rate: 2.0e-5, save_every: 20}
evaluation: {turns: 100, every: 500}
