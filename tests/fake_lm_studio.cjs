// The app's end of a plugin's WebSockets. It runs the built plugin, lets it in, and relays the rest as JSON lines.

const { createRequire } = require("node:module");
const { pathToFileURL } = require("node:url");
const { createInterface } = require("node:readline");

const plugin = process.argv[2];
const { WebSocketServer } = createRequire(plugin)("ws");
const sockets = {};
console.log = console.info = console.error;

const server = new WebSocketServer({ host: "127.0.0.1", port: 0 }, () => {
  process.env.LMS_PLUGIN_BASE_URL = `ws://127.0.0.1:${server.address().port}`;
  import(pathToFileURL(plugin));
});
server.on("connection", (socket, { url: path }) => {
  sockets[path] = socket;
  socket.once("message", () => {
    socket.send(JSON.stringify({ success: true }));
    socket.on("message", data => process.stdout.write(JSON.stringify({ path, ...JSON.parse(data) }) + "\n"));
  });
});
createInterface({ input: process.stdin })
  .on("line", line => sockets[JSON.parse(line).path].send(line))
  .on("close", () => process.exit());
