// The attention section: the kind of map, the grid of its heads, and the chosen head's heatmap.

const KINDS = {
  cross: {
    name: "Cross",
    meaning: "Where in the source the model looked while it chose each output token.",
    queries: "Output token being chosen",
    keys: "Source token looked at",
  },
  encoder: {
    name: "Encoder",
    meaning: "Where in the source each source token looked.",
    queries: "Source token that looks",
    keys: "Source token looked at",
  },
  decoder: {
    name: "Decoder",
    meaning: "Where in the output so far the model looked while it chose each token.",
    queries: "Output token being chosen",
    keys: "Earlier output token looked at",
  },
};
const SPECIAL_TOKENS = {
  "<s>": "begins a text",
  "</s>": "ends a text",
  "<bos>": "begins a text",
  "<eos>": "ends a text",
  "<end_of_turn>": "ends a turn",
  "<unk>": "stands for text that the vocabulary lacks",
  "▁": "is a space",
};

class AttentionSection {
  heatmap = new Heatmap();
  head = null; // [layer, head], which outlasts a change of kind

  /**
   * `load(kind)` gives a map, or a promise of one: its `layers`, `heads`, `queries`, `keys`, `note`,
   * `tiles`, and the [row, column] of the tile to open `first`. `moved` hears of the user's choices.
   */
  show(kinds, load, { kind, head = null } = {}, moved = () => {}) {
    Object.assign(this, { load, head, moved });
    byId("attention").hidden = false;
    const options = kinds.map((each) => [each, KINDS[each].name]);
    const buttons = choices(byId("kinds"), options, (chosen) => this.switchTo(chosen));
    const first = buttons.get(kind) ?? buttons.get(kinds[0]);
    first.checked = true;
    return this.switchTo(first.value);
  }

  async switchTo(kind) {
    byId("meaning").textContent = KINDS[kind].meaning;
    byId("maps").ariaBusy = "true";
    const loading = (this.loading = this.load(kind));
    const map = await loading;
    if (this.loading !== loading) return; // Another was chosen meanwhile.
    byId("maps").ariaBusy = "false";
    byId("maps").hidden = !map.tiles; // The note says why.
    byId("map-note").textContent = map.note;
    if (!map.tiles) return;

    const [queries, keys] = [labels(map.queries), labels(map.keys)];
    byId("queries-title").textContent = KINDS[kind].queries;
    byId("keys-title").textContent = KINDS[kind].keys;
    this.explain(kind, queries, keys);
    this.heatmap.label(queries, keys);

    const headAt = (row, column) => [map.layers[row], map.heads[column]];
    const open = (row, column) => {
      this.heatmap.open(map.tiles[row][column], headName(...headAt(row, column)));
      this.moved({ kind, head: this.head });
    };
    this.head ??= headAt(...map.first);
    // A map that lacks the layer or the head opens on its last, which is the mean if it has one.
    const place = [map.layers, map.heads].map((all, i) =>
      all.includes(this.head[i]) ? all.indexOf(this.head[i]) : all.length - 1,
    );
    showGrid(map, place, (row, column) => {
      this.head = headAt(row, column);
      open(row, column);
    });
    open(...place);
  }

  explain(kind, queries, keys) {
    const meanings = Object.entries(SPECIAL_TOKENS).filter(([token]) => [...queries, ...keys].includes(token));
    if (kind === "decoder") {
      meanings.unshift([keys[0], "in the first column is the token that the decoder starts from"]);
    }
    const sentences = meanings.flatMap(([token, meaning]) => [" ", quoted(token), ` ${meaning}.`]);
    const exception = kind === "encoder" ? "" : ", or in T5Gemma 2 a decoder row's and its cross row's together";
    byId("glossary").replaceChildren(`A row's weights add up to 1${exception}.`, ...sentences);
  }
}
