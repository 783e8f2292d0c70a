// Usage: node predict.js MODEL < inputs.json. In the input and the output, null stands for NaN.
import { json } from "node:stream/consumers";
import { InferenceSession, Tensor } from "onnxruntime-node";

const session = await InferenceSession.create(process.argv[2]);
const feeds = Object.entries(await json(process.stdin)).map(([name, { type, values, shape }]) => [
  name,
  new Tensor(type, values.map((value) => value ?? NaN), shape),
]);
const { probabilities } = await session.run(Object.fromEntries(feeds));
console.log(JSON.stringify([...probabilities.data]));
