// Runs tool calls through the official TypeScript client. The job and the report are driver.py's.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { command, args = [], env, mode, calls } = JSON.parse(readFileSync(0, "utf8"));
const client = new Client(
  { name: "typescript-driver", version: "1" },
  { versionNegotiation: { mode: ["legacy", "auto"].includes(mode) ? mode : { pin: mode } } },
);

await client.connect(new StdioClientTransport({ command, args, env }));
try {
  const { tools } = await client.listTools();
  const results = [];
  for (const call of calls) {
    results.push(await client.callTool(call));
  }
  const revision = client.getNegotiatedProtocolVersion();
  console.log(JSON.stringify({ revision, tools: tools.map((tool) => tool.name), results }));
} finally {
  await client.close();
}
