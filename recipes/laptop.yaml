# Every training stage and the three studies in miniature, ending in runs/laptop/report.html. One seed and a few steps
# show how they work, and prove nothing. It needs the `train` and `real` extras, and no program that only Linux has.
#   nextstate train recipes/laptop.yaml --jobs 2
format: 1
scratch: {architecture: qwen3, vocabulary: 1024, layers: 2, width: 128}
output: runs/laptop
agent: {context: 1024, max_answer: 96, max_reply: 192}
prepare:
- nextstate demo -o {output}/world --model none
- nextstate scenarios {output}/world -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 600 --difficulty easy
# RL can only reward a retry that the agent sometimes tries, so it is shown a few, on the first training tasks.
- nextstate vary {output}/world {output}/seeds -o {output}/few --count 10 --difficulty easy
- nextstate stress {output}/world {output}/few/train -o {output}/retries --seeds 1 --agent nextstate.example.agents:retrying --model none
- nextstate invent -o {output}/fiction --count 4 --questions 40 --kind fact --rows 60
- nextstate invent --factbook -o {output}/factbook --questions 100 --kind fact
tasks:
  simulated: &simulated {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 6}
  real: &real {<<: *simulated, real: "nextstate.example.explorer:real_environment"}
  controlled: {<<: *simulated, fault_share: 0.5, faults: &faults [{kind: rate_limit, probability: 0.5, times: 1}]}
  fiction: {world: "{output}/fiction", steps: 3}
  other questions: &search {world: "{output}/factbook", real: "{output}/factbook/corpus", steps: 3, skip: 40}
  clean: &test {<<: *real, scenarios: "{output}/tasks/test", most: 60}
  under faults: {<<: *test, faults: *faults}
  factbook: {<<: *search, skip: 0, most: 40}
stages:
- imitate: &imitation
    tasks: [simulated, fiction, other questions]
    logs: "{output}/retries/episodes.jsonl"
    steps: 700
    batch: 8
    learning_rate: 5.0e-3
    optimizer: muon
arms:
  no RL: []
  real RL: [agent_rl: &rl {tasks: real, steps: 32, batch: 4, micro_batch: 8, learning_rate: 2.0e-4}]
  uncontrolled simulated RL: [agent_rl: {<<: *rl, tasks: simulated}]
  controlled simulated RL: [agent_rl: {<<: *rl, tasks: controlled, lean: true}]
  RL in fiction: [agent_rl: {<<: *rl, tasks: fiction}]
  ECHO: [agent_rl: {<<: *rl, echo: 0.05}]
  warm-up:
  - warm_up:
      logs: "{output}/world"
      context: 1536
      max_answer: 160
      demonstrations: 0
      too_long: skip
      cpt: {steps: 250, batch: 4, learning_rate: 2.0e-3, optimizer: muon, loss_mask: false}
      sft: {steps: 80, batch: 4, learning_rate: 1.0e-3, optimizer: muon}
      rl: {steps: 4, batch: 2, learning_rate: 2.0e-5}
  - &usual {imitate: {<<: *imitation, steps: 150, learning_rate: 1.0e-3}}
  same compute:
  - imitate: {<<: *imitation, learning_rate: 1.0e-3, compute_of: warm-up}
  - *usual
tests: [clean, under faults, factbook]
