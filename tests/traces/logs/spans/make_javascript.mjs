// Writes the spans of the Vercel AI SDK, as OTLP, and of the OpenAI Agents SDK into the current folder. Nothing is sent.
import { writeFileSync } from "node:fs";
import * as agents from "@openai/agents";
import { context } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { generateText, stepCountIs } from "ai";
import OpenAI from "openai";
import { z } from "zod";

Error.stackTraceLimit = 0;
const TASK = "Rent me a bike.";
const steps = () => [
  [["c1", "get_bike", { bike_id: "B1" }], ["c2", "get_bike", { bike_id: "B9" }]],
  [["c3", "rent_bike", { bike_id: "B1", hours: 2 }]],
  [],
];
const tools = {
  get_bike: {
    description: "Look up a bike.",
    inputSchema: z.object({ bike_id: z.string() }),
    execute: async ({ bike_id }) => {
      if (bike_id === "B9") throw new Error("no bike B9");
      return { bike_id, status: "free" };
    },
  },
  rent_bike: {
    description: "Rent a bike.",
    inputSchema: z.object({ bike_id: z.string(), hours: z.number() }),
    execute: async ({ bike_id, hours }) => ({ bike_id, status: "rented", hours }),
  },
};

async function vercel() {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("ai");
  const script = steps();
  const doGenerate = async () => {
    const calls = script.shift().map(([toolCallId, toolName, input]) => (
      { type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) }
    ));
    const content = calls.length ? calls : [{ type: "text", text: "Done." }];
    return { content, finishReason: calls.length ? "tool-calls" : "stop", usage: {}, warnings: [] };
  };
  const model = { specificationVersion: "v2", provider: "scripted", modelId: "scripted", supportedUrls: {}, doGenerate };
  const experimental_telemetry = { isEnabled: true, tracer };
  await generateText({ model, tools, prompt: TASK, stopWhen: stepCountIs(5), experimental_telemetry });
  const request = JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans());
  writeFileSync("vercel-otlp.jsonl", new TextDecoder().decode(request).replace(/unknown_service:[^"]*/, "hire") + "\n");
}

async function openaiAgents() {
  const lines = [];
  const keep = async (item) => void lines.push(JSON.stringify(item) + "\n");
  const ignore = async () => {};
  agents.setTraceProcessors([
    { onTraceStart: keep, onSpanEnd: keep, onTraceEnd: ignore, onSpanStart: ignore, shutdown: ignore, forceFlush: ignore },
  ]);
  const script = steps();
  const fetch = async () => {
    const tool_calls = script.shift().map(([id, name, input]) => (
      { id, type: "function", function: { name, arguments: JSON.stringify(input) } }
    ));
    const message = tool_calls.length ? { role: "assistant", tool_calls } : { role: "assistant", content: "Done." };
    return Response.json({ id: "r", choices: [{ index: 0, message }] });
  };
  const client = new OpenAI({ apiKey: "none", baseURL: "http://127.0.0.1:9", fetch });
  const agent = new agents.Agent({
    name: "clerk",
    model: new agents.OpenAIChatCompletionsModel(client, "scripted"),
    tools: Object.entries(tools).map(([name, tool]) => agents.tool({ name, parameters: tool.inputSchema, ...tool })),
  });
  await agents.run(agent, TASK);
  writeFileSync("openai-agents-js.jsonl", lines.join(""));
}

await vercel();
await openaiAgents();
