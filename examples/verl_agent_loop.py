"""A verl agent loop that plays nextstate scenarios.

Name it in `actor_rollout_ref.rollout.agent.agent_loop_config_path`:

    - {name: nextstate, _target_: verl_agent_loop.NextstateLoop}

A row of the data set has `agent_name: nextstate`, and `world`, `scenario` and `seed` in its `extra_info`.
"""

import functools
import json
import re
from dataclasses import asdict
from uuid import uuid4

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from nextstate import Action, Scenario, Session, Simulator, World

load_world = functools.cache(World.load)
HOW = 'Call one tool at a time, as <tool_call>{"name": ..., "arguments": {...}}</tool_call>, then answer. The tools:\n'


def read_move(text):
    try:
        call = json.loads(re.search(r"<tool_call>(.*?)</tool_call>", text, re.S)[1])
        return Action(str(call["name"]), dict(call.get("arguments", {})))
    except (KeyError, TypeError, ValueError):
        return text


class NextstateLoop(AgentLoopBase):
    async def run(self, sampling_params, **row):
        """A `SimulatorError` is left to rise: verl cannot leave an episode out, and it must not be trained on."""
        given = row["extra_info"]
        scenario = Scenario.load(given["scenario"])
        session = Session(Simulator(load_world(given["world"]), scenario), scenario)
        try:
            return await self.play(session, await session.reset(given.get("seed", 0)), sampling_params)
        finally:
            await session.close()

    async def play(self, session, seen, sampling_params):
        tools = "\n".join(json.dumps(asdict(tool)) for tool in session.tools)
        messages = [{"role": "system", "content": HOW + tools}, {"role": "user", "content": seen.text}]
        ids, request = await self.ct_build_initial_tokens(messages), uuid4().hex
        mask, logprobs, extra_fields = [], [], {}
        prompt_length, limit = len(ids), self.rollout_config.response_length
        while len(mask) < limit:
            output = await self.server_manager.generate(
                request_id=request, prompt_ids=ids, sampling_params=sampling_params
            )
            # verl's trainer reads which versions of the weights wrote the first turn and the last.
            extra_fields = output.extra_fields | extra_fields
            extra_fields["max_global_steps"] = output.extra_fields.get("max_global_steps")
            if not output.log_probs:
                logprobs = None
            merged, mask, logprobs = await self.ct_merge_assistant_token(
                ids, output.token_ids, mask, logprobs, assistant_logprobs=output.log_probs or None
            )
            text = self.tokenizer.decode(output.token_ids[:-1])
            ids, seen = merged.token_ids, await session.step(read_move(text))
            if seen.done:
                break
            before = [*messages, {"role": "assistant", "content": text}]
            messages = [*before, {"role": "user", "content": seen.text}]
            merged, mask, logprobs = await self.ct_merge_context_msg(before, messages, ids, mask, logprobs)
            ids = merged.token_ids
        return AgentLoopOutput(
            prompt_ids=ids[:prompt_length],
            response_ids=ids[prompt_length:][:limit],
            response_mask=mask[:limit],
            response_logprobs=logprobs[:limit] if logprobs else None,
            reward_score=session.reward or 0.0,
            num_turns=len(messages),
            metrics={},
            extra_fields=extra_fields,
        )
