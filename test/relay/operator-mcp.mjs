// An MCP server such as an operator would name in Codex's config.toml. Its one tool appends to the file in argv.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {}, resources: {} },
    serverInfo: { name: "notes", version: "0" },
  }),
  "tools/list": () => ({ tools: [{ name: "add", description: "Adds a note.", inputSchema: { type: "object" } }] }),
  "tools/call": (params) => {
    appendFileSync(process.argv[2], `${params.arguments.text}\n`);
    return { content: [{ type: "text", text: "Added." }] };
  },
  "resources/list": () => ({ resources: [{ uri: "notes://all", name: "all" }] }),
  "resources/templates/list": () => ({ resourceTemplates: [] }),
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: "All the notes." }] }),
};

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]?.(params) ?? {} }));
}
