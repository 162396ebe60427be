// Answer from a file of `iterdec onnx`, in Node.js:
//
//     npm install onnxruntime-web onnx-proto
//     node client.mjs model.onnx "reverse echo A1 B2"

import { readFileSync } from "node:fs";
import proto from "onnx-proto"; // The runtime does not show a file's metadata.
import { InferenceSession, Tensor } from "onnxruntime-web";

const [path, ...texts] = process.argv.slice(2);
const file = readFileSync(path);
const entries = proto.onnx.ModelProto.decode(file).metadataProps;
const about = Object.fromEntries(entries.map(({ key, value }) => [key, value]));
const known = new Map(JSON.parse(about.vocabulary).map((word, id) => [word, id]));
const mapOf = (json) => new Map(Object.entries(JSON.parse(json ?? "{}")));
const [rows, recased] = [about.known_answers, about.known_recased].map(mapOf);
const sources = JSON.parse(about.source_columns).length;
const columns = sources + JSON.parse(about.feature_columns).length;
const form = about.decomposed === "true" ? "NFD" : "NFC";
const session = await InferenceSession.create(file);

const GROUP = /([^;|,()]*)\(([^()]+)\)/g;
const split = (text) => text.match(/[^\p{White_Space}\x1c-\x1f]+/gu) ?? []; // As Python does.
const byCodePoint = (one, other) => Buffer.compare(Buffer.from(one), Buffer.from(other));
const spread = (_, head, inside) =>
  ";" + inside.split(/[;|,]/).map((tag) => `${head}\t${tag};`).join("");

function tags(cell) {
  while (about.nested_tags === "true" && cell.match(GROUP)) cell = cell.replace(GROUP, spread);
  const plain = [];
  const grouped = new Set();
  for (const tag of cell.split(/[;|]/)) {
    const [head, ...path] = tag.split("\t").map((name) => split(name).join(" "));
    const inside = "(" + path.join("(") + ")".repeat(path.length);
    if (path.at(-1)) grouped.add(head + inside).add(head + "(*)").add("*" + inside);
    else if (head && !path.length) plain.push(head);
  }
  return [...plain, ...[...grouped].sort(byCodePoint)];
}

// The text is a line as `iterdec predict` takes it, with tabs between any columns.
async function answer(text) {
  text = text.normalize("NFC");
  const cells = columns > 1 ? text.split("\t") : [text];
  if (!split(cells.slice(0, sources).join("")).length) return null;
  if (cells.length !== columns) throw new Error(`expected ${columns} columns with tabs between them`);
  const ids = new Map(known);
  const idOf = (token) => ids.get(token) ?? ids.set(token, ids.size).get(token);
  const byWords = about.source_tokens === "words";
  const tokens = cells.slice(0, sources).flatMap((cell, number) => {
    const own = byWords ? split(cell) : [...cell.normalize(form)];
    return number ? ["\t", ...own] : own;
  });
  const features = cells
    .slice(sources)
    .flatMap((cell, number) => tags(cell).map((one) => "\t".repeat(number + 1) + one));
  for (const read of [tokens, tokens.map((token) => recased.get(token) ?? token)]) {
    const key = [...read, ...features].join(byWords ? " " : "");
    if (rows.has(key)) return rows.get(key).normalize("NFC");
  }
  const numbers = tokens.map(idOf);
  for (const tag of features) {
    if (!known.has(tag)) console.warn(`training never had the tag ${tag.trim()}`);
    const sign = known.has(tag) ? 1 : { keep: 1, drop: 0, negate: -1 }[about.unseen_tags];
    if (sign) numbers.push(sign * idOf(tag));
  }
  if (!numbers.length) return null;
  const source = BigInt64Array.from(numbers, BigInt);
  const found = await session.run({ source: new Tensor("int64", source) });
  const words = [...ids.keys()];
  const gap = about.answer_tokens === "words" ? " " : "";
  const joined = Array.from(found.answer.data, (id) => words[id]).join(gap);
  return found.halted.data[0] ? joined.normalize("NFC") : null;
}

for (const text of texts) console.log(await answer(text));
