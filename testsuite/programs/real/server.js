// Answers each request with a little JSON. It prints its port, and ends with its input.
const http = require("http");

const server = http.createServer((request, response) => {
  const id = Number(new URL(request.url, "http://localhost").searchParams.get("id"));
  const items = Array.from({ length: 20 }, (_, i) => ({ key: (id * 31 + i * 7919) % 1009 }));
  items.sort((a, b) => a.key - b.key);
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify({ id, items }));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit(0)).resume();
