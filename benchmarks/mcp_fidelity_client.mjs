// node mcp_fidelity_client.mjs COMMAND... reads a JSON list of [method, params], and prints the server's results.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const METHODS = {
  "tools/list": "listTools",
  "tools/call": "callTool",
  "resources/list": "listResources",
  "resources/templates/list": "listResourceTemplates",
  "resources/read": "readResource",
  "prompts/list": "listPrompts",
  "prompts/get": "getPrompt",
  "completion/complete": "complete",
};

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "mcp-fidelity", version: "1" });
await client.connect(new StdioClientTransport({ command, args }));
const results = [{ serverInfo: client.getServerVersion(), instructions: client.getInstructions() }];
for (const [method, params] of JSON.parse(readFileSync(0, "utf8"))) {
  try {
    results.push(await client[METHODS[method]](params));
  } catch (error) {
    results.push({ error: { code: error.code, message: error.message, data: error.data } });
  }
}
await client.close();
console.log(JSON.stringify(results));
