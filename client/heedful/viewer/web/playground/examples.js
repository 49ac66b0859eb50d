// What "Try an example" puts in the form, by task.

const BRIDGE =
  "The town of Aldermoor will close its old stone bridge for six months from Monday. Engineers found deep " +
  "cracks in two of its arches after the floods in March. A ferry will carry walkers and cyclists across " +
  "the river every twenty minutes, free of charge. Drivers must use the ring road, which adds about a " +
  "quarter of an hour. Shopkeepers fear a quiet summer, and have asked the council to lower their rents. " +
  "The repairs are expected to cost two million pounds.";
const EXAMPLES = {
  translate: { text: "Yesterday my sister did not want to return the borrowed bicycle." },
  summarize: { text: BRIDGE },
  answer: { text: BRIDGE, question: "How much will the repairs cost?" },
  other: { text: "Answer the question: what is the capital of France?" },
};
