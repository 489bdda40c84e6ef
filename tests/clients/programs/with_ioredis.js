// Checked rounds through ioredis. Usage: with_ioredis.js URL ROUNDS
import assert from "node:assert/strict";
import { once } from "node:events";
import { Redis } from "ioredis";

const [url, rounds] = process.argv.slice(2);
const [db, listener, waiter] = [new Redis(url), new Redis(url), new Redis(url)];
// The library would hide a lost connection by making a new one.
for (const client of [db, listener, waiter]) client.on("close", () => assert.fail("closed"));
const keys = Array.from({ length: 50 }, (_, index) => `key:${index}`);
await listener.subscribe("news");

for (let round = 1; round <= Number(rounds); round++) {
  const values = keys.map((key) => `${key}=${round}`);
  await db.mset(keys.flatMap((key, index) => [key, values[index]]));
  assert.deepEqual(await db.mget(keys), values);
  const pages = await db.scanStream({ match: "key:*", count: 500 }).toArray();
  assert.deepEqual(new Set(pages.flat()), new Set(keys));

  const counts = await db.pipeline(keys.map((key) => ["incr", `count:${key}`])).exec();
  assert.deepEqual(counts, Array(keys.length).fill([null, round]));

  const key = keys[round % keys.length];
  const replies = await db.multi().hset(`{${key}}:hash`, { round }).hgetall(`{${key}}:hash`).exec();
  assert.deepEqual(replies?.[1], [null, { round: `${round}` }]);
  assert.equal(await db.eval("return redis.call('INCR', KEYS[1])", 1, "total"), round);

  const popped = waiter.blpop(`queue:${key}`, 60);
  await db.rpush(`queue:${key}`, round);
  assert.deepEqual(await popped, [`queue:${key}`, `${round}`]);
  const heard = once(listener, "message");
  await db.publish("news", `${round}`);
  assert.deepEqual(await heard, ["news", `${round}`]);
  console.log("round", round);
}
process.exit();
