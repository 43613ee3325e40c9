# Does RL against faults, in a simulator built from logs, carry over to the real server? Models are from scratch.
#   nextstate train recipes/agents/control.yaml --jobs 2
#
# The claim is "controlled" less "uncontrolled" under "seen faults": at least +9 points, with its 95% interval above
# zero, and no loss on "clean". All ten seeds are reported. Seeds from 100 up are for trying changes to this design.
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 3, width: 128}
output: runs/control
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
agent: {context: 1024, max_answer: 96}
prepare:
- nextstate demo -o {output}/world --model none
- python -m benchmarks.control_study requests {output} --episodes 440
- nextstate scenarios {output}/world {output}/requests -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 3000 --difficulty easy
- python -m benchmarks.control_study outages {output} --episodes 360
tasks:
  simulated: &simulated {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 8}
  # A timeout and a lost reply have the same text. Only looking at the state tells whether the write happened.
  simulated with faults:
    <<: *simulated
    fault_share: 0.75
    faults: &seen
    - {kind: rate_limit, probability: 0.5, times: 1}
    - {kind: timeout, effect: write, times: 1}
    - {kind: lost_reply, effect: write, times: 1}
  clean: &test
    <<: *simulated
    real: "nextstate.example.explorer:real_environment"
    scenarios: "{output}/tasks/test"
    most: 300
  seen faults: {<<: *test, faults: *seen}
  new faults:
    <<: *test
    faults:
    - {kind: expired_credentials, probability: 0.5, times: 1}
    - {kind: truncated_reply, effect: read, times: 1}
stages:
- imitate: {tasks: simulated, logs: "{output}/outages", steps: 2200, batch: 4, learning_rate: 3.0e-3, optimizer: muon}
arms:
  no RL: []
  uncontrolled: [agent_rl: &rl {tasks: simulated, steps: 50, batch: 8, group: 4, micro_batch: 32, learning_rate: 2.0e-4}]
  # After an error, so small an agent often makes up arguments, which the program does not answer.
  controlled: [agent_rl: {<<: *rl, tasks: simulated with faults, lean: true, most_left_out: 0.35}]
tests: [clean, seen faults, new faults]
