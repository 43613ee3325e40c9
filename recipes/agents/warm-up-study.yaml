# Does learning to predict one environment make a better agent, there and elsewhere? Models from scratch.
format: 1
scratch: {architecture: qwen3, vocabulary: 2048, layers: 3, width: 128}
output: runs/warm-up-study
seeds: [0, 1, 2]
agent: {context: 1536, max_answer: 96, max_reply: 448}
prepare:
- nextstate demo -o {output}/world --model none
- nextstate scenarios {output}/world -o {output}/seeds
- nextstate vary {output}/world {output}/seeds -o {output}/tasks --count 2000 --difficulty easy
- >-
  nextstate stress {output}/world {output}/tasks/train -o {output}/logs --faults none --seeds 1
  --agent nextstate.example.agents:naive --real nextstate.example.explorer:real_environment
- nextstate invent --factbook -o {output}/factbook --questions 1500 --kind fact
tasks:
  tools: &tools {world: "{output}/world", scenarios: "{output}/tasks/train", steps: 6, real: "nextstate.example.explorer:real_environment"}
  search: &search {world: "{output}/factbook", real: "{output}/factbook/corpus", steps: 3, skip: 500}
  in domain: {<<: *tools, scenarios: "{output}/tasks/test", most: 150}
  out of domain: {<<: *search, skip: 0, most: 150}
stages:
- imitate: &imitation {tasks: [tools, search], steps: 900, batch: 4, learning_rate: 3.0e-3, optimizer: muon}
arms:
  no warm-up:
  - &usual {imitate: {<<: *imitation, steps: 60, learning_rate: 1.0e-3}}
  - test: before RL
  - &rl {agent_rl: &settings {tasks: tools, steps: 24, batch: 8, group: 4, micro_batch: 32, learning_rate: 2.0e-4, save_every: 12}}
  warm-up:
  - warm_up:
      logs: "{output}/logs/episodes.jsonl"
      context: 1536
      max_answer: 200
      demonstrations: 0
      too_long: skip
      # RL alone would find no reward: a model from scratch has never written a reply.
      cpt: {steps: 200, batch: 4, learning_rate: 1.0e-3, optimizer: muon, loss_mask: false}
      rl: {steps: 12, batch: 4, learning_rate: 2.0e-5, save_every: 4}
  - test: straight after
  - *usual
  - test: before RL
  - *rl
  same compute:
  - imitate: {<<: *imitation, tasks: tools, learning_rate: 1.0e-3, compute_of: warm-up}
  - *usual
  - test: before RL
  - *rl
  ECHO: [*usual, agent_rl: {<<: *settings, echo: 0.05}]
tests: [in domain, out of domain]
