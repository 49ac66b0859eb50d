// What every part of the page uses. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** A user's text inside a sentence of ours, whose direction it cannot change. */
const quoted = (text) => element("bdi", {}, text);

// Night blue, through magenta and orange, to pale yellow, as on the terminal.
const STOPS = [[18, 18, 38], [78, 28, 112], [186, 54, 100], [246, 138, 48], [252, 244, 170]];
const RAMP = new Uint32Array(
  Uint8ClampedArray.from({ length: 256 * 4 }, (_, i) => {
    const [place, channel] = [((i >> 2) / 255) * (STOPS.length - 1), i & 3];
    const [from, to] = [STOPS[Math.floor(place)], STOPS[Math.ceil(place)]];
    return channel === 3 ? 255 : from[channel] + (to[channel] - from[channel]) * (place % 1);
  }).buffer,
);

/** Colours a canvas with one pixel for each level, from 0 to 255. */
function paint(canvas, levels, width) {
  Object.assign(canvas, { width, height: levels.length / width });
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < levels.length; i++) pixels[i] = RAMP[levels[i]];
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Where a key leads from [row, column] in a table of this size. Null for any other key. */
function moved(event, [row, column], rows, columns) {
  const next = {
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    PageUp: [row - 20, column],
    PageDown: [row + 20, column],
    Home: [row, 0],
    End: [row, columns - 1],
  }[event.key];
  if (!next || event.altKey || event.ctrlKey || event.metaKey) return null;
  event.preventDefault();
  return [clamp(next[0], 0, rows - 1), clamp(next[1], 0, columns - 1)];
}

/** Makes a table of elements one stop for Tab, with the arrow keys moving inside it. */
function rove(table, [firstRow, firstColumn] = [0, 0]) {
  let stop = table[firstRow][firstColumn];
  table.forEach((nodes, row) =>
    nodes.forEach((node, column) => {
      node.tabIndex = node === stop ? 0 : -1;
      node.addEventListener("focus", () => {
        stop.tabIndex = -1;
        stop = node;
        stop.tabIndex = 0;
      });
      node.addEventListener("keydown", (event) => {
        const next = moved(event, [row, column], table.length, nodes.length);
        if (next) table[next[0]][next[1]].focus();
      });
    }),
  );
}
