// One head, with a row for each query and a column for each key. The canvas is only as large as
// its viewport and draws what is scrolled into it, so a million cells cost no more than a hundred.

const HEIGHT = { least: 280, usual: 440, most: 640 }; // pixels
const SMALLEST_CELL = 14; // room for a label
const LARGEST_CELL = 44;
const LONGEST_LABEL = 96;
const LABEL_GAP = 6;
const SLANT = Math.PI / 3; // of the columns' labels

/** One direction of the map: which cells are in view, and where. */
class Axis {
  constructor(count, cell, margin, viewport, scroll) {
    Object.assign(this, { count, cell, margin, scroll });
    this.end = Math.min(viewport, margin + count * cell - scroll);
    this.first = Math.floor(scroll / cell);
    this.shown = Math.min(count, Math.ceil((this.end - margin + scroll) / cell)) - this.first;
  }

  start(index) {
    return this.margin + index * this.cell - this.scroll;
  }

  middle(index) {
    return this.start(index + 0.5);
  }

  at(pixel) {
    const index = Math.floor((pixel - this.start(0)) / this.cell);
    return pixel >= this.margin && index < this.count ? index : null;
  }

  /** The cells that get a label: as many as have room, and always `chosen`. */
  labelled(chosen) {
    const stride = Math.ceil(SMALLEST_CELL / this.cell);
    const inView = (i) => this.middle(i) >= this.margin && this.middle(i) <= this.end;
    const hasRoom = (i) => i % stride === 0 && !(Math.abs(i - chosen) < stride);
    const cells = Array.from({ length: this.shown }, (_, i) => this.first + i);
    return cells.filter((i) => inView(i) && (i === chosen || hasRoom(i)));
  }

  /** The scroll position that has a cell in view. */
  revealing(index) {
    const room = this.end - this.margin;
    return clamp(this.scroll, (index + 1) * this.cell - room, index * this.cell);
  }
}

class Heatmap {
  constructor() {
    this.viewport = byId("viewport");
    this.canvas = byId("heatmap");
    this.context = this.canvas.getContext("2d");
    this.picture = element("canvas");
    this.fit = byId("fit");
    paint(byId("scale"), RAMP.map((_, level) => level), RAMP.length);

    this.canvas.onpointermove = (event) => {
      this.hovered = event.pointerType === "mouse"; // A finger leaves at once, and its cell must stay.
      if (this.hovered) this.point(this.cellAt(event));
    };
    this.canvas.onpointerleave = () => {
      if (this.hovered) this.point(null);
      this.hovered = false;
    };
    this.canvas.onclick = (event) => {
      this.point(this.cellAt(event));
      this.zoom(this.cursor);
    };
    // The keys work with the focus here, and also under the mouse until the focus moves.
    addEventListener("focusin", () => (this.hovered = false));
    addEventListener("keydown", (event) => this.press(event), { capture: true });
    this.viewport.onscroll = this.fit.onchange = () => this.draw();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
    // The title is as wide as the viewport, and drawing does not change its height.
    new ResizeObserver(() => this.draw()).observe(byId("keys-title").parentElement);
    addEventListener("resize", () => this.draw());
  }

  /** Sets the labels, which all the heads of one kind share. */
  label(queries, keys) {
    Object.assign(this, { queries, keys, levels: null, cursor: null, wanted: null });
    this.context.font = this.font(600);
    const widest = (labels) =>
      Math.min(LONGEST_LABEL, Math.max(...labels.map((text) => this.context.measureText(text).width)));
    this.left = Math.ceil(widest(queries)) + 2 * LABEL_GAP;
    this.top = Math.ceil(widest(keys) * Math.sin(SLANT)) + 3 * LABEL_GAP;
    this.right = Math.ceil(widest(keys) * Math.cos(SLANT));
    this.viewport.scrollTo(0, 0);
  }

  /** A head is unpacked only when it is opened. */
  async open(tile, name) {
    this.wanted = tile;
    const levels = await tile.levels();
    if (this.wanted !== tile) return; // Another was chosen meanwhile.
    Object.assign(this, { levels, peak: tile.peak, painted: null });
    byId("head-title").textContent = name;
    byId("peak").textContent = tile.peak.toFixed(2);
    this.point(this.cursor);
  }

  font(weight) {
    return `${weight} 12px ${getComputedStyle(this.canvas).fontFamily}`;
  }

  cellAt({ offsetX, offsetY }) {
    const cell = [this.rows?.at(offsetY), this.columns?.at(offsetX)];
    return cell.every(Number.isInteger) ? cell : null;
  }

  point(cell) {
    if (!this.levels) return;
    this.cursor = cell;
    const readout = byId("cell-readout");
    if (cell) {
      const [row, column] = cell;
      const weight = this.peak * (this.levels[row * this.keys.length + column] / 255) ** 2;
      const share = weight.toFixed(weight < 0.1 ? 3 : 2);
      readout.replaceChildren(quoted(this.queries[row]), ` gives ${share} to `, quoted(this.keys[column]));
    } else {
      readout.replaceChildren("Point at a cell, or tap it, for its weight.");
    }
    this.draw();
  }

  press(event) {
    const typing = event.target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
    if (!this.levels || !(event.target === this.viewport || (this.hovered && !typing))) return;
    const next = moved(event, this.cursor ?? [0, 0], this.queries.length, this.keys.length);
    if (next) {
      const cell = this.cursor || !event.key.startsWith("Arrow") ? next : [0, 0];
      event.stopPropagation();
      this.viewport.focus({ preventScroll: true });
      this.viewport.scrollTo(this.columns.revealing(cell[1]), this.rows.revealing(cell[0]));
      this.point(cell);
      this.bringOnScreen();
    } else if (event.key === "Enter" && event.target === this.viewport && this.cursor) {
      this.zoom(this.cursor);
      this.bringOnScreen();
    }
  }

  /** Scrolls the page to the map and its readout or, if the window is too low for them, to the cursor. */
  bringOnScreen() {
    byId("detail").scrollIntoView({ block: "nearest" });
    const top = this.canvas.getBoundingClientRect().top + this.rows.start(this.cursor[0]);
    scrollBy(0, top - clamp(top, LABEL_GAP, innerHeight - this.rows.cell - LABEL_GAP));
  }

  /** Goes from the whole map to the cells around one, or back. */
  zoom(cell) {
    if (!cell || byId("fit-label").hidden) return;
    this.fit.checked = !this.fit.checked;
    this.arrange();
    const centred = (axis, index) => axis.middle(index) + axis.scroll - (axis.margin + axis.end) / 2;
    this.viewport.scrollTo(centred(this.columns, cell[1]), centred(this.rows, cell[0]));
    this.draw();
  }

  /** The map ends on the page's first screen if its labels allow, and always fits the window. */
  tallest() {
    const room = Math.floor(innerHeight - scrollY - this.viewport.getBoundingClientRect().top - 64);
    const most = clamp(innerHeight - 160, HEIGHT.least, HEIGHT.most);
    const labelled = this.top + 1 + SMALLEST_CELL * this.queries.length;
    const wanted = room < HEIGHT.least ? HEIGHT.usual : room;
    return clamp(wanted, labelled > most ? HEIGHT.least : labelled, most);
  }

  arrange() {
    const { viewport, queries, keys } = this;
    const tallest = this.tallest();
    let width = (viewport.offsetWidth - this.left - this.right) / keys.length;
    let height = (tallest - this.top - 1) / queries.length;
    const crowded = Math.min(width, height) < SMALLEST_CELL;
    byId("fit-label").hidden = !crowded;
    if (crowded && this.fit.checked) {
      [width, height] = [width, height].map((size) => Math.min(size, SMALLEST_CELL));
    } else {
      width = height = Math.floor(clamp(Math.min(width, height), SMALLEST_CELL, LARGEST_CELL));
    }
    const tall = Math.floor(this.top + height * queries.length + 1);
    Object.assign(byId("extent").style, {
      width: `${Math.floor(this.left + width * keys.length + this.right)}px`,
      height: `${tall}px`,
    });
    viewport.style.height = `${crowded && !this.fit.checked ? tallest : tall}px`;
    // Hidden, the canvas cannot hold up scroll bars that the new extent does not need.
    this.canvas.hidden = true;
    const { clientWidth, clientHeight, scrollLeft, scrollTop } = viewport;
    Object.assign(this.canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    Object.assign(this.canvas, { width: clientWidth * devicePixelRatio, height: clientHeight * devicePixelRatio });
    this.canvas.hidden = false;
    this.columns = new Axis(keys.length, width, this.left, clientWidth, scrollLeft);
    this.rows = new Axis(queries.length, height, this.top, clientHeight, scrollTop);
    byId("keys-title").style.cssText = `margin-left: ${this.left}px; width: ${this.columns.end - this.left}px`;
    byId("queries-title").style.marginTop = `${this.top}px`;
  }

  draw() {
    if (!this.levels) return;
    if (this.viewport.offsetWidth <= this.left + this.right) return; // as in a collapsed notebook cell
    this.arrange();
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.drawCells();
    this.drawLabels();
  }

  drawCells() {
    const { context, rows, columns } = this;
    const view = [rows.first, rows.shown, rows.cell, columns.first, columns.shown, columns.cell].join();
    if (this.painted !== view) paint(this.picture, ...this.visibleLevels());
    this.painted = view;

    context.save();
    context.rect(columns.margin, rows.margin, columns.end - columns.margin, rows.end - rows.margin);
    context.clip();
    context.imageSmoothingEnabled = false;
    const corner = [columns.start(columns.first), rows.start(rows.first)];
    context.drawImage(this.picture, ...corner, columns.shown * columns.cell, rows.shown * rows.cell);
    if (this.cursor) {
      const [y, x] = [rows.start(this.cursor[0]), columns.start(this.cursor[1])];
      Object.assign(context, { fillStyle: "#ffffff1c", strokeStyle: "#fff", lineWidth: 1.5 });
      // Guides lead from the cell to its two labels.
      context.fillRect(columns.margin, y, x - columns.margin, Math.max(1, rows.cell));
      context.fillRect(x, rows.margin, Math.max(1, columns.cell), y - rows.margin);
      context.strokeRect(x - 1, y - 1, columns.cell + 2, rows.cell + 2);
    }
    context.restore();
  }

  /** The levels in view, and their width. Where cells share a pixel, the brightest has it. */
  visibleLevels() {
    const { rows, columns, levels } = this;
    const [height, width] = [rows, columns].map((axis) => Math.ceil(axis.shown * Math.min(1, axis.cell)));
    return [shrunk(levels, rows, columns, height, width), width];
  }

  drawLabels() {
    const { context, rows, columns } = this;
    const [row, column] = this.cursor ?? [NaN, NaN];
    const style = getComputedStyle(this.canvas);
    const [plain, bold] = [this.font(400), this.font(600)];
    const write = (text, chosen, x, y, textAlign, angle) => {
      context.save();
      context.fillStyle = style.getPropertyValue(chosen ? "--accent" : "--ink");
      Object.assign(context, { font: chosen ? bold : plain, textAlign, textBaseline: "middle" });
      context.translate(x, y);
      context.rotate(angle);
      context.fillText(text, 0, 0, LONGEST_LABEL);
      context.restore();
    };
    for (const i of rows.labelled(row)) {
      write(this.queries[i], i === row, this.left - LABEL_GAP, rows.middle(i), "right", 0);
    }
    for (const i of columns.labelled(column)) {
      write(this.keys[i], i === column, columns.middle(i), this.top - LABEL_GAP, "left", -SLANT);
    }
  }
}
