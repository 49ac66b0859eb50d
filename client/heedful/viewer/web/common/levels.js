// A head's weights are held as levels, one byte each: a weight is `peak * (level / 255) ** 2`.

function bytesOf(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
}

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

/** Shrinks some rows and columns of `levels` to `height` by `width`. The brightest cells stay. */
function shrunk(levels, rows, columns, height, width) {
  const merged = new Uint8Array(width * height);
  for (let row = 0; row < rows.shown; row++) {
    const from = (rows.first + row) * columns.count + columns.first;
    const to = Math.floor((row * height) / rows.shown) * width;
    for (let column = 0; column < columns.shown; column++) {
      const pixel = to + Math.floor((column * width) / columns.shown);
      merged[pixel] = Math.max(merged[pixel], levels[from + column]);
    }
  }
  return merged;
}
