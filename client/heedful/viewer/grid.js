// A thumbnail for each layer and head. In `layers` and `heads`, null stands for their mean.

function headName(layer, head) {
  const layerName = layer === null ? "Mean of the layers" : `Layer ${layer}`;
  return `${layerName}, ${head === null ? "mean of the heads" : `head ${head}`}`;
}

/** Calls `open(tile, name)` for the first tile, and then for each that is chosen. */
function showGrid({ layers, heads, tiles, first }, open) {
  const grid = byId("grid");
  const label = (className, text) => element("span", { className, ariaHidden: "true" }, text);
  grid.style.setProperty("--heads", heads.length);
  grid.style.setProperty("--layers", layers.length);
  grid.replaceChildren(label("layer", "head"), ...heads.map((head) => label("head", head ?? "mean")));

  const buttons = layers.map((layer, row) => {
    const line = heads.map((head, column) => {
      const tile = tiles[row][column];
      const { levels, width } = tile.thumbnail;
      const picture = paint(element("canvas"), bytesOf(levels), width);
      // Drawn smaller than it is, a pixelated picture would lose whole columns.
      picture.className = Math.max(picture.width, picture.height) > 24 ? "" : "coarse";
      const name = headName(layer, head);
      const button = element("button", { title: name, ariaPressed: "false" }, picture);
      button.onclick = button.onfocus = () => {
        const chosen = grid.querySelector('[aria-pressed="true"]');
        if (chosen === button) return;
        if (chosen) chosen.ariaPressed = "false";
        button.ariaPressed = "true";
        open(tile, name);
      };
      return button;
    });
    grid.append(label("layer", layer === null ? "mean" : `layer ${layer}`), ...line);
    return line;
  });
  rove(buttons, first);
  buttons[first[0]][first[1]].click();
}
