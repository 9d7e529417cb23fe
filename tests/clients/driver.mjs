// Runs tool calls through the official TypeScript client. The job and the report are driver.py's.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { command, args = [], env, mode, calls, answers } = JSON.parse(readFileSync(0, "utf8"));
const client = new Client(
  { name: "typescript-driver", version: "1" },
  {
    versionNegotiation: { mode: ["legacy", "auto"].includes(mode) ? mode : { pin: mode } },
    capabilities: answers ? { elicitation: { form: {} } } : {},
  },
);
if (answers) {
  client.setRequestHandler("elicitation/create", () => answers.shift());
}

await client.connect(new StdioClientTransport({ command, args, env }));
try {
  const { tools } = await client.listTools();
  const results = [];
  for (const call of calls) {
    results.push(await client.callTool(call));
  }
  const revision = client.getNegotiatedProtocolVersion();
  const instructions = client.getInstructions() ?? null;
  const described = Object.fromEntries(tools.map((tool) => [tool.name, tool.description]));
  console.log(JSON.stringify({ revision, instructions, tools: described, results }));
} finally {
  await client.close();
}
