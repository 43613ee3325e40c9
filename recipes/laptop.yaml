# Shows one effect on a CPU: an agent that meets faults in the simulator copes better with them on the real server.
#   nextstate train recipes/laptop.yaml --jobs 2
#
# This is the main comparison of agents/control.yaml, with one seed. It runs from the root of a checkout, needs the
# `train` extra, and ends in runs/laptop/report.html.
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 3, width: 128}
output: runs/laptop
agent: {context: 1024, max_answer: 96}
prepare:
- nextstate demo -o {output}/world --model none
- python -m benchmarks.control_study requests {output} --episodes 440
- nextstate scenarios {output}/world {output}/requests -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 3000 --difficulty easy
- python -m benchmarks.control_study outages {output} --episodes 360
tasks:
  simulated: &simulated {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 8}
  simulated with faults: &faulty
    <<: *simulated
    fault_share: 0.75
    faults:
    - {kind: rate_limit, probability: 0.5, times: 1}
    - {kind: timeout, effect: write, times: 1}
    - {kind: lost_reply, effect: write, times: 1}
  real with faults:
    <<: *faulty
    real: "nextstate.example.explorer:real_environment"
    scenarios: "{output}/tasks/test"
    fault_share: 1
    most: 300
stages:
- imitate: {tasks: simulated, logs: "{output}/outages", steps: 2200, batch: 4, learning_rate: 3.0e-3, optimizer: muon}
arms:
  RL without faults: [agent_rl: &rl {tasks: simulated, steps: 50, batch: 8, group: 4, micro_batch: 32, learning_rate: 2.0e-4}]
  RL with faults: [agent_rl: {<<: *rl, tasks: simulated with faults, lean: true, most_left_out: 0.35}]
tests: [real with faults]
