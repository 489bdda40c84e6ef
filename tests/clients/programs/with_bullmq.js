// Checked rounds of BullMQ jobs. Usage: with_bullmq.js URL ROUNDS
import assert from "node:assert/strict";
import { Queue, QueueEvents, Worker } from "bullmq";

const [url, rounds] = process.argv.slice(2);
const connection = { url };
const runs = new Map();
const queue = new Queue("work", { connection });
const events = new QueueEvents("work", { connection });
const worker = new Worker(
  "work",
  async (job) => {
    runs.set(job.id, (runs.get(job.id) ?? 0) + 1);
    return job.data * 2;
  },
  { connection },
);
queue.on("error", assert.fail);
events.on("error", assert.fail);
worker.on("error", assert.fail);
await events.waitUntilReady();

for (let round = 1; round <= Number(rounds); round++) {
  const jobs = await queue.addBulk([1, 2, 3].map((data) => ({ name: "double", data })));
  jobs.push(await queue.add("double", round, { delay: 10 }));
  const results = await Promise.all(jobs.map((job) => job.waitUntilFinished(events, 60_000)));
  assert.deepEqual(results, [2, 4, 6, 2 * round]);
  assert.ok(jobs.every((job) => runs.get(job.id) === 1));
  console.log("round", round);
}
process.exit();
