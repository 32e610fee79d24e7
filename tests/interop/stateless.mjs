// The official SDK's server, refusing every version of the protocol that has a handshake. Given a port, it uses HTTP.
import { createServer } from "node:http";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

function build() {
    const server = new McpServer({ name: "stateless", version: "1" });
    const inputSchema = z.object({ word: z.string() });
    server.registerTool("shout", { description: "In capitals", inputSchema }, ({ word }) => ({
        content: [{ type: "text", text: word.toUpperCase() }],
    }));
    return server;
}

const port = process.argv[2];
if (port) {
    const handler = createMcpHandler(build, { legacy: "reject" });
    createServer(async (incoming, outgoing) => {
        const { method, headers, url } = incoming;
        const request = new Request(`http://127.0.0.1:${port}${url}`, { method, headers, body: incoming, duplex: "half" });
        const response = await handler.fetch(request);
        outgoing.writeHead(response.status, Object.fromEntries(response.headers));
        outgoing.end(await response.text());
    }).listen(port, "127.0.0.1");
} else {
    serveStdio(build, { legacy: "reject" });
}
