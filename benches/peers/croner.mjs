// Arms each [pattern, timezone] of a JSON file in croner, and prints how late the last one fired.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/** @type {{ Cron: new (pattern: string, options: object, run: () => void) => object }} */
const { Cron } = createRequire(`${process.env.PEERS}/`)("croner");
/** @type {[string, string][]} */
const schedules = JSON.parse(readFileSync(process.argv[2], "utf8"));

let fired = 0;
const run = () => {
  if (++fired === schedules.length) console.log(`late ${Date.now() % 60_000}`);
};
const jobs = schedules.map(([pattern, timezone]) => new Cron(pattern, { protect: true, timezone }, run));
console.log(`ready: ${jobs.length}`);
