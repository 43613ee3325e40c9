// Plays the run of hire.py with the Vercel AI SDK and the OpenAI Agents SDK. `ai4` is an alias of ai@4.
import { writeFileSync } from "node:fs";
import * as agents from "@openai/agents";
import * as ai from "ai";
import { MockLanguageModelV3 } from "ai/test";
import * as ai4 from "ai4";
import { z } from "zod";

const TASK = "Rent me B9, or else B1.";
const ANSWER = "B1 is yours.";
const ROUNDS = [
  [["c1", "get_bike", '{"bike_id":"B9"}'], ["c2", "get_bike", '{"bike_id":"B1"}']],
  [["c3", "rent_bike", '{"bike_id":"B1","hours":2}']],
];
const save = (name, value) => writeFileSync(name, JSON.stringify(value) + "\n");
const asked = { role: "user", content: TASK };
const bikeSchema = z.object({ bike_id: z.string() });
const rentSchema = z.object({ bike_id: z.string(), hours: z.number() });

async function getBike({ bike_id }) {
  if (bike_id === "B9") throw new Error("no bike B9");
  return { bike_id, status: "free" };
}

async function rentBike({ bike_id, hours }) {
  return `Rented ${bike_id} for ${hours} hours.`;
}

async function runVercel() {
  const script = ROUNDS.map((calls) =>
    calls.map(([toolCallId, toolName, input]) => ({ type: "tool-call", toolCallId, toolName, input })),
  );
  script.push([
    { type: "text-start", id: "t" },
    { type: "text-delta", id: "t", delta: ANSWER },
    { type: "text-end", id: "t" },
  ]);
  const finish = { type: "finish", finishReason: { unified: "stop" }, usage: { inputTokens: {}, outputTokens: {} } };
  const doStream = async () => ({ stream: ai.simulateReadableStream({ chunks: [...script.shift(), finish] }) });
  const result = ai.streamText({
    model: new MockLanguageModelV3({ doStream }),
    messages: [asked],
    stopWhen: ai.stepCountIs(5),
    tools: {
      get_bike: ai.tool({ inputSchema: bikeSchema, execute: getBike }),
      rent_bike: ai.dynamicTool({ inputSchema: rentSchema, execute: rentBike }),
    },
  });
  let answer;
  const stream = result.toUIMessageStream({ onError: (error) => error.message });
  for await (answer of ai.readUIMessageStream({ stream }));
  save("vercel-ui.json", [{ id: "u", role: "user", parts: [{ type: "text", text: TASK }] }, answer]);
  save("vercel-model.json", [asked, ...(await result.response).messages]);
}

async function runVercel4() {
  const script = ROUNDS.map((calls) => ({
    toolCalls: calls.map(([toolCallId, toolName, args]) => ({ toolCallType: "function", toolCallId, toolName, args })),
  }));
  script.push({ text: ANSWER });
  const rest = { finishReason: "stop", usage: { promptTokens: 0, completionTokens: 0 }, rawCall: {} };
  const parameters = ai4.jsonSchema({ type: "object" });
  // In this version a tool that throws ends the run, so it returns its error.
  const execute = (sent) => getBike(sent).catch((error) => ({ error: error.message }));
  const result = await ai4.generateText({
    model: { specificationVersion: "v1", doGenerate: async () => ({ ...script.shift(), ...rest }) },
    messages: [asked],
    maxSteps: 5,
    tools: { get_bike: { parameters, execute }, rent_bike: { parameters, execute: rentBike } },
  });
  const responseMessages = result.response.messages;
  save("vercel-4-model.json", [asked, ...responseMessages]);
  save("vercel-4-ui.json", ai4.appendResponseMessages({ messages: [asked], responseMessages }));
}

async function runAgents() {
  const script = ROUNDS.map((calls) =>
    calls.map(([callId, name, sent]) => ({ type: "function_call", id: `fc_${callId}`, callId, name, arguments: sent })),
  );
  const content = [{ type: "output_text", text: ANSWER }];
  script.push([{ type: "message", role: "assistant", status: "completed", content }]);
  agents.setTracingDisabled(true);
  const agent = new agents.Agent({
    name: "clerk",
    model: { getResponse: async () => ({ output: script.shift(), usage: new agents.Usage() }) },
    tools: [
      agents.tool({ name: "get_bike", description: "", parameters: bikeSchema, execute: getBike }),
      agents.tool({ name: "rent_bike", description: "", parameters: rentSchema, execute: rentBike }),
    ],
  });
  const result = await agents.run(agent, TASK);
  save("openai-agents-js-history.json", result.history);
  save("openai-agents-js-items.json", result.newItems);
  save("openai-agents-js-state.json", result.state);
}

await runVercel();
await runVercel4();
await runAgents();
