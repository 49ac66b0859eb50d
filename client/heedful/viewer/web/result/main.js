// The page for one result.

/** A tile as maps.py packs it, made ready for the grid and the heatmap. */
function unpacked({ peak, levels, thumbnail }) {
  const inflate = async () => {
    const bytes = new Response(bytesOf(levels)).body.pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(bytes).arrayBuffer());
  };
  return { peak, levels: inflate, thumbnail: { ...thumbnail, levels: bytesOf(thumbnail.levels) } };
}

function loadMap(kind) {
  const map = maps.find((each) => each.kind === kind);
  return { ...map, tiles: map.tiles.map((row) => row.map(unpacked)) };
}

const { model, precision, tokens, texts, maps } = DATA;
byId("origin").append(quoted(model), ` · ${precision} · ${tokens[0]} tokens in, ${tokens[1]} out`);
new Words(texts);
document.title = `${byId("output").textContent.trim().slice(0, 60)} · Heedful`;
if (maps.length) {
  // The history keeps the chosen map, for Back and for a reload.
  const kinds = maps.map((map) => map.kind);
  new AttentionSection().show(kinds, loadMap, history.state ?? {}, (place) => history.replaceState(place, ""));
}
