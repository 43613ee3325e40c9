# Does training under simulated faults beat training for real? A model from scratch, always tested on the real server.
# Not yet run at this size. Code answers the simulated steps, unless you give those tasks a `model`.
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 4, width: 128}
output: runs/control
seeds: [0, 1, 2]
agent: {context: 1024, max_answer: 96}
prepare:
- nextstate demo -o {output}/world --model none
- nextstate scenarios {output}/world -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 2000 --difficulty easy
tasks:
  simulated: &simulated {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 8}
  real: &real {<<: *simulated, real: "nextstate.example.explorer:real_environment"}
  simulated with faults:
    <<: *simulated
    fault_share: 0.5
    faults: &seen
    - {kind: rate_limit, probability: 0.5, times: 1}
    - {kind: timeout, effect: write, times: 1}
  real with faults: {<<: *real, fault_share: 0.5, faults: *seen}
  clean: &test {<<: *real, scenarios: "{output}/tasks/test", most: 150}
  seen faults: {<<: *test, faults: *seen}
  new faults:
    <<: *test
    faults:
    - {kind: unavailable, probability: 0.5, times: 2}
    - {kind: truncated_reply, effect: read, times: 1}
stages:
- imitate: {tasks: simulated, steps: 600, batch: 8, micro_batch: 4, learning_rate: 5.0e-3, optimizer: muon}
arms:
  no RL: []
  real RL: [agent_rl: &rl {tasks: real, steps: 40, batch: 4, micro_batch: 8, learning_rate: 1.0e-4, save_every: 10}]
  real RL with faults: [agent_rl: {<<: *rl, tasks: real with faults, lean: true}]
  uncontrolled simulated RL: [agent_rl: {<<: *rl, tasks: simulated}]
  controlled simulated RL: [agent_rl: {<<: *rl, tasks: simulated with faults, lean: true}]
tests: [clean, seen faults, new faults]
