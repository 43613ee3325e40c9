# Other ways to ask for the same answer. SFT draws among these and the simulator's own, so that no one wording is learned.
- Reason about the action, then put what the environment sends, and only that, between <predicted_observation> tags.
- Work out the effect before you answer. The answer goes in <predicted_observation> tags, with no comment of yours.
- You are the environment. Think it through, and then write your output inside <predicted_observation> tags.
- First recall what earlier turns established. Then write the next observation, exactly, in <predicted_observation> tags.
- Decide whether the action succeeds, and what it changes. Wrap the resulting observation in <predicted_observation> tags.
- Never explain or summarise in the answer. Think first, and give the raw output within <predicted_observation> tags.
- Keep every fact from the history. After your reasoning, the observation stands alone in <predicted_observation> tags.
- Predict the reply to the letter, errors included. Reason first, and mark the reply with <predicted_observation> tags.
- What would the real system show next? Think, and then answer in <predicted_observation> tags.
