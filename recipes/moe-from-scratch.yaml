# A Qwen3-MoE of about two million parameters, with its own tokenizer.
# Its pools come from benchmarks/training_pools.py, without --most.
format: 1
scratch: {vocabulary: 4096, layers: 4, width: 128, experts: 8}
data: pools
output: runs/moe-from-scratch
forms: [plain]
context: 3072
max_answer: 1000
demonstrations: 0
too_long: skip
control_share: 0.3
held_out_faults: [unavailable, expired_credentials]
cpt: {steps: 3000, batch: 4, learning_rate: 4.0e-3, optimizer: muon, loss_mask: false}
sft: {steps: 200, batch: 4, turns_each: 2, learning_rate: 5.0e-4, optimizer: muon}
rl: {steps: 16, batch: 4, learning_rate: 2.0e-5, save_every: 8}
evaluation: {turns: 60, batch: 32, spare_tokens: 64}
