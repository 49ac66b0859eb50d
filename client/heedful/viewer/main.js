// Puts the page together.

const KINDS = {
  cross: ["Cross", "Where in the source the model looked while it chose each output token."],
  encoder: ["Encoder", "Where in the source each source token looked."],
  decoder: ["Decoder", "Where in the output so far the model looked while it chose each token."],
};

function showAttention(maps) {
  const heatmap = new Heatmap();
  const switches = maps.map((map) => {
    const [name, meaning] = KINDS[map.kind];
    const input = element("input", { type: "radio", name: "kind" });
    input.onchange = () => {
      byId("meaning").textContent = meaning;
      byId("map-note").textContent = map.note;
      heatmap.label(map.queries, map.keys);
      showGrid(map, (tile, title) => heatmap.open(tile, title));
    };
    byId("kinds").append(element("label", {}, input, name));
    return input;
  });
  switches[0].click();
}

const { model, precision, tokens, words, maps } = JSON.parse(byId("data").textContent);
byId("origin").append(quoted(model), ` · ${precision} · ${tokens[0]} tokens in, ${tokens[1]} out`);
new Words(words);
document.title = `${byId("output").textContent.trim().slice(0, 60)} · Heedful`;
byId("attention").hidden = !maps.length;
if (maps.length) showAttention(maps);
