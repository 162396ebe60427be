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
const known = JSON.parse(about.vocabulary).map((word, id) => [word, id]);
const session = await InferenceSession.create(file);

async function answer(text) {
  text = text.normalize("NFC");
  const tokens = about.source_tokens === "words" ? (text.match(/\S+/g) ?? []) : [...text];
  const ids = new Map(known);
  for (const token of tokens) if (!ids.has(token)) ids.set(token, ids.size);
  const source = BigInt64Array.from(tokens, (token) => BigInt(ids.get(token)));
  const found = await session.run({ source: new Tensor("int64", source) });
  const words = [...ids.keys()];
  const gap = about.answer_tokens === "words" ? " " : "";
  const joined = Array.from(found.answer.data, (id) => words[id]).join(gap);
  return found.halted.data[0] ? joined.normalize("NFC") : null;
}

for (const text of texts) console.log(await answer(text));
