// Fetches a result's maps by scoring its own tokens, and makes them what maps.py makes for a page.

const MOST_WEIGHTS = 4_000_000; // of one kind, which are 21 MB of JSON
const THUMBNAIL = 40; // the most cells along each side

async function fetchMap(kind, result, model, { target_language }) {
  const [source, output] = [result.source_token_ids, result.hypotheses[0].token_ids];
  const stack = kind === "encoder" ? "encoder" : "decoder";
  const cells = (kind === "encoder" ? source : output).length * (kind === "decoder" ? output : source).length;
  const room = Math.min(MOST_WEIGHTS, model.limits.max_attention_bytes / 4) / (cells * model[`${stack}_layers`]);
  const attention = { [kind]: true, mean_heads: room < model[`${stack}_heads`], mean_layers: room < 1 };
  const reply = await unary("score", {
    model: model.name,
    token_ids: { ids: source },
    target_token_ids: { ids: output },
    // Some multilingual decoders start from their language's token.
    input: model.language_pairs.length ? {} : { target_language },
    output: { attention },
  });
  if (reply.result.revision !== result.revision) throw new Error("the server's model has changed; run the text again");
  const map = (kind === "encoder" ? reply.result : reply.result.hypotheses[0])[`${kind}_attention`];
  const shown = described(map, kind === "cross" ? linkedCells(result) : []);
  const isJoined = result.repair?.method.includes("pieces");
  return isJoined ? { ...shown, note: `The model wrote this in pieces, and read them together for this map. ${shown.note}` } : shown;
}

/** Where in a head of cross-attention the tokens of linked words meet. */
function linkedCells(result) {
  const within = (spans, [start, end]) =>
    spans.map(spanOf).flatMap((span, i) => (span && span[0] < end && start < span[1] ? [i] : []));
  return linksOf(result).flatMap(({ source, target }) => {
    const keys = within(result.source_spans, source);
    const queries = within(result.hypotheses[0].spans, target);
    return queries.flatMap((query) => keys.map((key) => query * result.source_token_ids.length + key));
  });
}

function described({ weights: { shape, data }, layers, heads, queries, keys }, linked) {
  const all = new Float32Array(bytesOf(data).buffer);
  const size = shape[2] * shape[3];
  const planes = Array.from({ length: shape[0] * shape[1] }, (_, i) => all.subarray(i * size, (i + 1) * size));
  const totals = planes.map((plane) => linked.reduce((total, cell) => total + plane[cell], 0));
  const heaviest = Math.max(0, totals.indexOf(Math.max(...totals)));
  const means = [[layers, "layer"], [heads, "head"]].filter(([axis], i) => shape[i] < axis.length);
  const averaged = means.map(([axis, name]) => count(axis.length, name)).join(" and ");
  return {
    layers: shape[0] < layers.length ? [null] : layers,
    heads: shape[1] < heads.length ? [null] : shape[1] > 1 ? [...heads, null] : heads,
    queries,
    keys,
    note: averaged && `Averaged over ${averaged}, as the text is long.`,
    first: [Math.floor(heaviest / shape[1]), heaviest % shape[1]],
    tiles: Array.from({ length: shape[0] }, (_, layer) => {
      const row = planes.slice(layer * shape[1], (layer + 1) * shape[1]);
      const mean = () => row[0].map((_, cell) => row.reduce((sum, plane) => sum + plane[cell], 0) / row.length);
      return (row.length > 1 ? [...row, mean()] : row).map((plane) => tileOf(plane, shape[2], shape[3]));
    }),
  };
}

function tileOf(plane, height, width) {
  const peak = plane.reduce((a, b) => Math.max(a, b));
  const levels = new Uint8ClampedArray(plane.map((weight) => 255 * Math.sqrt(weight / (peak || 1))));
  const [rows, columns] = [height, width].map((length) => ({ first: 0, shown: length, count: length }));
  const small = [height, width].map((length) => Math.min(length, THUMBNAIL));
  return { peak, levels: () => levels, thumbnail: { width: small[1], levels: shrunk(levels, rows, columns, ...small) } };
}
