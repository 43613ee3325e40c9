# Does learning to predict one environment make a better agent, there and elsewhere? Models from scratch.
format: 1
scratch: {architecture: qwen3, vocabulary: 2048, layers: 3, width: 128}
output: runs/warm-up-study
seeds: [0, 1, 2]
agent: {context: 2048, max_answer: 160, max_reply: 512}
prepare:
- nextstate demo -o {output}/world --model none
- nextstate scenarios {output}/world -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 2000 --difficulty easy
- >-
  nextstate stress {output}/world {output}/tasks/train -o {output}/logs --faults none --seeds 1
  --agent nextstate.example.agents:naive --real nextstate.example.explorer:real_environment
- nextstate invent -o {output}/worlds --count 60 --questions 100 --kind fact --rows 120
- nextstate invent --factbook -o {output}/factbook --questions 1500 --kind fact
tasks:
  fiction: &fiction {world: "{output}/worlds", steps: 3, skip: 150}
  some fiction: {<<: *fiction, most: 400}
  other questions: &search {world: "{output}/factbook", real: "{output}/factbook/corpus", steps: 3, skip: 500}
  some questions: {<<: *search, most: 250}
  tools: &tools {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 4, real: "nextstate.example.explorer:real_environment"}
  in domain: {<<: *tools, scenarios: "{output}/tasks/test", most: 100}
  out of domain: {<<: *search, skip: 0, most: 100}
stages:
# These are fiction.yaml's. Without invented names to copy, a model this small solves under 5% of either test.
- imitate: &start {tasks: fiction, steps: 1200, batch: 4, learning_rate: 3.0e-3, optimizer: muon}
- imitate: &more {<<: *start, tasks: [some fiction, other questions], steps: 250, learning_rate: 2.0e-3}
arms:
  no warm-up:
  - &tuning {imitate: &both {<<: *more, tasks: [tools, some questions], steps: 400}}
  - &finish {imitate: {<<: *both, steps: 40, learning_rate: 1.0e-3}}
  - test: before RL
  - &rl {agent_rl: &settings {tasks: tools, steps: 16, batch: 8, group: 4, micro_batch: 32, learning_rate: 2.0e-4, save_every: 8}}
  ECHO: [*tuning, *finish, agent_rl: {<<: *settings, echo: 0.05}]
  short warm-up:
  - *tuning
  - warm_up: &short
      logs: "{output}/logs/episodes.jsonl"
      context: 2048
      max_answer: 240
      demonstrations: 0
      too_long: skip
      cpt: &cpt {steps: 80, batch: 4, learning_rate: 1.0e-3, optimizer: muon, loss_mask: false}
      rl: &predicting {steps: 8, batch: 2, learning_rate: 2.0e-5, save_every: 4}
  - *finish
  - test: before RL
  - *rl
  warm-up:
  # Long enough for RL to find a reward, and before the agent's own tuning, which it would overwrite.
  - warm_up:
      <<: *short
      cpt: {<<: *cpt, steps: 500, learning_rate: 2.0e-3}
      sft: {steps: 150, batch: 4, learning_rate: 1.0e-3, optimizer: muon}
      rl: {<<: *predicting, steps: 16}
  - *tuning
  - *finish
  - test: before RL
  - *rl
  same compute:
  - imitate: {<<: *both, tasks: tools, compute_of: warm-up}
  - *tuning
  - *finish
  - test: before RL
  - *rl
tests: [in domain, out of domain]
