// A worker thread, the thread pool, a socket, a child process, and code that is compiled and dropped.
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");
const { execFileSync } = require("child_process");
const { once } = require("events");
const { promisify } = require("util");

function churn(rounds) {
  let total = 0;
  for (let round = 0; round < rounds; round++) {
    const items = Array.from({ length: 5000 }, (_, i) => ({ key: (i * 7919 + round) % 10007 }));
    items.sort((a, b) => a.key - b.key);
    total += JSON.stringify(items).match(/77/g).length;
  }
  return total;
}

async function main(rounds) {
  const fromWorker = once(new Worker(__filename, { workerData: rounds }), "message");
  const source = await require("fs/promises").readFile(__filename);
  const packed = await promisify(require("zlib").gzip)(source);
  const server = require("net").createServer((peer) => peer.end(packed)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const [reply] = await once(require("net").connect(server.address().port, "127.0.0.1"), "data");
  const digest = require("crypto").createHash("sha256").update(reply).digest("hex");
  console.log(churn(rounds), await fromWorker, digest, String(execFileSync("echo", ["child"])));
  process.exit(3);
}

if (isMainThread) main(Number(process.argv[2]));
else parentPort.postMessage(churn(workerData));
