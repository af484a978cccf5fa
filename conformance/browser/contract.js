// Prints the published JSON Schemas as the TypeScript types that the dashboard imports from "#contract".

import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { compile } from "json-schema-to-typescript";

const folder = join(import.meta.dirname, "../../schemas/json");
const $defs = {};

/** Reads a schema, and moves its definitions to the shared ones. */
function read(file) {
  const schema = JSON.parse(readFileSync(join(folder, file), "utf8"));
  Object.assign($defs, schema.$defs);
  return { ...schema, $defs: undefined, $schema: undefined, title: undefined };
}

const record = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const names = readdirSync(folder).flatMap((file) => /^(\w+)\.arguments\.json$/.exec(file)?.[1] ?? []);
const tools = names.map((name) => [
  name,
  record({ arguments: read(`${name}.arguments.json`), reply: read(`${name}.reply.json`) }),
]);
const schema = JSON.parse(JSON.stringify({ ...record(Object.fromEntries(tools)), $defs }));
console.log(await compile(schema, "Tools", { additionalProperties: false, format: false }));
