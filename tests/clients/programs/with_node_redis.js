// Checked rounds through node-redis. Usage: with_node_redis.js URL ROUNDS
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { createClient } from "redis";

const [url, rounds] = process.argv.slice(2);
// With no listener for "error", a lost connection ends the program.
const db = await createClient({ url }).connect();
const listener = await db.duplicate().connect();
const waiter = await db.duplicate().connect();
const keys = Array.from({ length: 50 }, (_, index) => `key:${index}`);
const news = new EventEmitter();
await listener.subscribe("news", (message) => news.emit("message", message));

for (let round = 1; round <= Number(rounds); round++) {
  const values = keys.map((key) => `${key}=${round}`);
  await db.mSet(keys.flatMap((key, index) => [key, values[index]]));
  assert.deepEqual(await db.mGet(keys), values);
  const found = [];
  for await (const page of db.scanIterator({ MATCH: "key:*", COUNT: 500 })) found.push(...page);
  assert.deepEqual(new Set(found), new Set(keys));

  const counts = await Promise.all(keys.map((key) => db.incr(`count:${key}`)));
  assert.deepEqual(counts, Array(keys.length).fill(round));

  const key = keys[round % keys.length];
  const hash = `{${key}}:hash`;
  const [, fields] = await db.multi().hSet(hash, { round }).hGetAll(hash).execTyped();
  assert.deepEqual({ ...fields }, { round: `${round}` });
  assert.equal(await db.eval("return redis.call('INCR', KEYS[1])", { keys: ["total"] }), round);

  const popped = waiter.blPop(`queue:${key}`, 60);
  await db.rPush(`queue:${key}`, `${round}`);
  assert.deepEqual(await popped, { key: `queue:${key}`, element: `${round}` });
  const heard = once(news, "message");
  await db.publish("news", `${round}`);
  assert.deepEqual(await heard, [`${round}`]);
  console.log("round", round);
}
process.exit();
