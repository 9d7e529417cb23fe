// A server on the official SDK whose one tool closes its event stream before it answers.
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const events = [];
let onResumed;
const resumed = new Promise((resolve) => (onResumed = resolve));

const eventStore = {
  storeEvent: async (stream, message) => String(events.push({ stream, message }) - 1),
  async replayEventsAfter(id, { send }) {
    const { stream } = events[id];
    for (const [index, event] of events.entries())
      if (index > id && event.stream === stream) await send(String(index), event.message);
    setImmediate(onResumed);
    return stream;
  },
};

const server = new McpServer({ name: "polling", version: "1" });
server.registerTool("slow", {}, async (extra) => {
  extra.closeSSEStream();
  await resumed;
  return { content: [{ type: "text", text: "resumed" }] };
});
const transport = new StreamableHTTPServerTransport({
  sessionIdGenerator: () => "session",
  eventStore,
  retryInterval: 10,
});
await server.connect(transport);

const http = createServer((request, response) => transport.handleRequest(request, response));
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
