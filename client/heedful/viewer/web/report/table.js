// The report's rows. They are drawn as they are reached, so that many cost no more than few.

const ROWS_AT_A_TIME = 50;
const WARNED = 0.5; // the risk from which a warning says why
const DOUBTFUL = 0.25; // the risk from which a row with no warning says why it is high in the list
const DOUBT = "no fault was found, but the model was unsure of its words, or they follow the source only loosely";
const UNWARNED = "No fault was found in the rows below. Those that the model was least sure of come first.";

function findingsOf({ error, warnings, risk }) {
  if (error !== undefined) return [{ kind: "failed", message: error }];
  return warnings ?? (risk >= DOUBTFUL ? [{ kind: "doubt", message: DOUBT }] : []);
}

function rowNode(row) {
  const place = element("div", { className: "place" }, row.line === null ? "" : `Line ${row.line}`);
  if (row.risk !== undefined) place.append(riskMeter(row.risk));
  const [source, output] = ["source", "output"].map((side) =>
    element("div", { className: `text ${side}`, role: "group", ariaLabel: side, dir: "auto" }),
  );
  const findings = element("ul", { className: "findings" });
  showTexts({ source, output, findings }, { source: "", output: "", ...row, warnings: findingsOf(row) });
  const node = element("article", { className: "row" }, place, ...("output" in row ? [source, output] : []), findings);
  node.tabIndex = node.querySelector("button, [tabindex]") ? -1 : 0; // Tab stops in every row.
  return node;
}

class Table {
  /** `grew` hears how many rows are drawn. */
  constructor(grew) {
    this.grew = grew;
    byId("more").onclick = () => this.draw();
    new IntersectionObserver(([more]) => more.isIntersecting && this.draw(), { rootMargin: "600px" }).observe(byId("more"));
    // Tab can be quicker than scrolling is noticed.
    byId("rows").addEventListener("focusin", ({ target }) => byId("rows").lastChild.contains(target) && this.draw());
    // Printing and the browser's own search see only what is drawn.
    addEventListener("beforeprint", () => this.draw(Infinity));
    addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (key === "F3" || (key === "f" && (ctrlKey || metaKey))) this.draw(Infinity);
    });
  }

  /** Draws `least` of the rows, or more. If they `areRanked`, a note says where the faults end. */
  show(rows, least, areRanked) {
    const firstUnwarned = areRanked && rows.find((row) => row.risk < WARNED);
    Object.assign(this, { rows, firstUnwarned, drawn: 0 });
    byId("table").hidden = !rows.length;
    byId("rows").replaceChildren();
    this.draw(Math.max(least, ROWS_AT_A_TIME));
  }

  draw(number = ROWS_AT_A_TIME) {
    const nodes = new DocumentFragment();
    for (const row of this.rows.slice(this.drawn, this.drawn + number)) {
      if (row === this.firstUnwarned) nodes.append(element("p", { id: "unwarned", className: "note" }, UNWARNED));
      nodes.append(rowNode(row));
      this.drawn++;
    }
    const first = nodes.querySelector("article");
    byId("rows").append(nodes);
    // The button is now after the new rows, so from there Tab would skip them.
    if (document.activeElement === byId("more")) first?.focus();
    byId("more").hidden = this.drawn === this.rows.length;
    this.grew(this.drawn);
  }
}
