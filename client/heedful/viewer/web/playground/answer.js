// Runs a call. Its answer is { call, text, results, warnings }, with a result for each sentence.

/** `write(text)` is given the output as it comes, and `advance(share)` how much is done, if that is known. */
async function answerTo(call, { write, advance, signal }) {
  if (call.rpc === "generate-document") {
    const portions = call.options.format || call.options.align ? [] : portionsOf(call.text);
    return portions.length > 1 ? answerInPortions(call, portions, { write, advance, signal }) : documentAnswer(call, write, signal);
  }
  try {
    const result = await streamed(call, write, signal);
    return { call, text: result.hypotheses[0].text, results: [{ result }], warnings: result.warnings };
  } catch (error) {
    if (error.reason !== "SOURCE_TOO_LONG" || call.options.task !== "summarize") throw error;
    const inParts = { ...call, rpc: "generate-document", options: { ...call.options, split: "parts" } };
    return documentAnswer(inParts, write, signal);
  }
}

async function streamed(call, write, signal) {
  let last;
  for await (const { piece, result } of stream("stream-generate", bodyOf(call), signal)) {
    if (piece?.text) write(piece.text);
    last = result ?? last;
  }
  if (!last) throw new CallError({ message: "the server's answer ended early" });
  return last;
}

async function documentAnswer(call, write, signal) {
  const drafting = new AbortController();
  const answer = unary(call.rpc, bodyOf(call), signal);
  if (!call.options.format && !call.options.split) {
    draft(call, write, drafting.signal).catch(() => {}); // The answer reports any failure.
  }
  try {
    const { text, sentences, warnings } = await answer;
    return { call, text, results: sentences, warnings };
  } finally {
    drafting.abort();
  }
}

/** A document is answered whole. Until then, its first sentences stream, one after another. */
async function draft({ text, options }, write, signal) {
  const how = Object.fromEntries(Object.entries(options).filter(([name]) => ["model", ...GROUPS.input].includes(name)));
  const writeUnlessLate = (piece) => signal.aborted || write(piece);
  for (const { segment } of new Intl.Segmenter([], { granularity: "sentence" }).segment(text)) {
    if (segment.trim()) await streamed({ text: segment.trim(), options: how }, writeUnlessLate, signal);
    writeUnlessLate(segment.slice(segment.trimEnd().length));
  }
}

const spanOf = (span) => (span?.end === undefined ? null : [span.start, span.end]);

function linksOf(result) {
  const links = result.hypotheses[0].alignment?.links ?? [];
  return links.map(({ source, target, weight }) => ({ source: spanOf(source), target: spanOf(target), weight }));
}

function tokensOf({ spans, token_ids: ids, tokens, logprobs, top_logprobs: lists }) {
  const all = spans.slice(0, logprobs.length).map((span, i) => {
    const written = { token_id: ids[i], token: tokens[i], logprob: logprobs[i] };
    return [spanOf(span), logprobs[i], ...(lists?.[i] ? [{ written, likeliest: lists[i].values }] : [])];
  });
  // Special tokens at either end are not shown, and must not count with a neighbour.
  return all.slice(all.findIndex(([span]) => span), all.findLastIndex(([span]) => span) + 1);
}

function warningOf({ kind, message, source, target }) {
  const warning = { kind: kind.replace("WARNING_KIND_", "").toLowerCase(), source: spanOf(source), target: spanOf(target) };
  return { ...warning, message: warningInWords({ ...warning, message }) };
}

/** An answer in the shape that texts.py gives a result. */
function textsOf({ call, text, results, warnings }, model) {
  const ofAll = (read) => results.flatMap(({ result, target }) => read(result, spanOf(target)) ?? []);
  const risks = ofAll((result) => result.risk);
  return {
    source: call.text,
    output: text,
    links: ofAll(linksOf),
    tokens: ofAll((result) => tokensOf(result.hypotheses[0])),
    warnings: warnings.map(warningOf),
    citations: ofAll(({ citations }) =>
      citations.map(({ target, sources }) => ({ target: spanOf(target), sources: sources.map(spanOf) })),
    ),
    repairs: ofAll(({ repair }, target) => repair && { ...repair, target }),
    risk: risks.length ? risks.reduce((a, b) => Math.max(a, b)) : undefined,
    notes: [...new Set(ofAll((result) => (result.caveat ? caveatInWords(result, model) : null)))],
  };
}
