// A thumbnail for each layer and head. In `layers` and `heads`, null stands for their mean.

function headName(layer, head) {
  const layerName = layer === null ? "Mean of the layers" : `Layer ${layer}`;
  return `${layerName}, ${head === null ? "mean of the heads" : `head ${head}`}`;
}

/** Calls `choose(row, column)` for each tile that the user picks. `first` starts out pressed. */
function showGrid({ layers, heads, tiles }, first, choose) {
  const grid = byId("grid");
  const label = (className, text) => element("span", { className, ariaHidden: "true" }, text);
  byId("heads").style.setProperty("--heads", heads.length);
  byId("heads").style.setProperty("--layers", layers.length);
  grid.replaceChildren(label("layer", "head"), ...heads.map((head) => label("head", head ?? "mean")));

  const buttons = layers.map((layer, row) => {
    const line = heads.map((head, column) => {
      const { levels, width } = tiles[row][column].thumbnail;
      const picture = paint(element("canvas"), levels, width);
      // Drawn smaller than it is, a pixelated picture would lose whole columns.
      picture.className = Math.max(picture.width, picture.height) > 24 ? "" : "coarse";
      const button = element("button", { title: headName(layer, head), ariaPressed: "false" }, picture);
      button.onclick = button.onfocus = () => {
        const chosen = grid.querySelector('[aria-pressed="true"]');
        if (chosen === button) return;
        chosen.ariaPressed = "false";
        button.ariaPressed = "true";
        choose(row, column);
      };
      return button;
    });
    grid.append(label("layer", layer === null ? "mean" : `layer ${layer}`), ...line);
    return line;
  });
  rove(buttons, first);
  buttons[first[0]][first[1]].ariaPressed = "true";
}
