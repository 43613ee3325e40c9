# All three stages in about a minute, to see that they run. It learns next to nothing.
#   nextstate record terminal -o data --episodes 40 --steps 6 && nextstate split data -o pools
format: 1
scratch: {vocabulary: 1000, layers: 2, width: 32, experts: 4}
data: pools
output: runs/tiny
forms: [plain, grounded]
context: 1024
max_answer: 160
too_long: skip
control_share: 0.3
held_out_faults: [timeout]
cpt: {steps: 8, batch: 4, micro_batch: 2, learning_rate: 3.0e-3, optimizer: muon, save_every: 2}
sft: {steps: 4, batch: 4, micro_batch: 2, learning_rate: 1.0e-3, save_every: 2}
rl: {steps: 2, batch: 2, group: 4, steps_per_rollout: 2, learning_rate: 1.0e-4, save_every: 2}
evaluation: {turns: 4}
