# Does RL under simulated faults beat RL for real? Models from scratch, always tested on the real server.
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 3, width: 128}
output: runs/control
seeds: [0, 1, 2]
agent: {context: 1024, max_answer: 96}
prepare:
- nextstate demo -o {output}/world --model none
- nextstate scenarios {output}/world -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 2000 --difficulty easy
- python -m benchmarks.control_study {output}
- nextstate split {output}/logs -o {output}/pools --shares 94,1,1,4
- nextstate train recipes/control-world-model.yaml --data {output}/pools -o {output}/world-model
tasks:
  solved: &train {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 6}
  simulated: &simulated {<<: *train, world: "{output}/world-with-gaps", model: "{output}/world-model/cpt"}
  real: &real {<<: *train, real: "nextstate.example.explorer:real_environment"}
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
    - {kind: expired_credentials, probability: 0.5, times: 1}
    - {kind: truncated_reply, effect: read, times: 1}
    - {kind: lost_reply, effect: write, times: 1}
stages:
- imitate: {tasks: solved, logs: "{output}/outages", steps: 2200, batch: 4, learning_rate: 3.0e-3, optimizer: muon}
arms:
  no RL: []
  real RL: [agent_rl: &rl {tasks: real, steps: 50, batch: 8, group: 4, micro_batch: 32, learning_rate: 2.0e-4, save_every: 20}]
  real RL with faults: [agent_rl: {<<: *rl, tasks: real with faults, lean: true}]
  uncontrolled simulated RL: [agent_rl: {<<: *rl, tasks: simulated}]
  controlled simulated RL: [agent_rl: {<<: *rl, tasks: simulated with faults, lean: true}]
tests: [clean, seen faults, new faults]
