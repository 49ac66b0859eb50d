// What every part of the page uses. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** What Python put in the page. */
const DATA = JSON.parse(byId("data").textContent);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Spells out control codes and direction overrides, as the command does on a terminal. */
function printable(text) {
  return text.replace(/[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16).padStart(2, "0");
    return { "\n": "\\n", "\r": "\\r" }[character] ?? (code.length > 2 ? "\\u" : "\\x") + code;
  });
}

/** As `printable`, but line ends stay line ends. */
const printableLines = (text) => text.split(/\r\n?|\n/).map(printable).join("\n");

/** A user's text inside a sentence of ours, whose direction it cannot change. */
const quoted = (text) => element("bdi", {}, printable(text));

/** Fills `box` with a radio button for each [value, ...label], and gives the buttons by value. */
function choices(box, options, choose) {
  const buttons = new Map();
  const labels = options.map(([value, ...label]) => {
    // Going Back, a browser would check the last one chosen again, and tell no script.
    const input = element("input", { type: "radio", name: box.id, value, autocomplete: "off" });
    input.onchange = () => choose(value);
    buttons.set(value, input);
    return element("label", {}, input, ...label);
  });
  box.replaceChildren(...labels);
  return buttons;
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
  if (rows === 1 && next[0] !== row) return null; // These keys are left to scroll.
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
