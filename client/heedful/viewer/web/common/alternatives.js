// A card with the tokens that the model found likeliest where it wrote the one under the pointer.
// A step is { written, likeliest }: the token in the output, and the list of its alternatives.
// Each token is { token_id, token, logprob }. The written one's logprob is null if it is not known.

const CARD_GAP = 6; // pixels

function percent(probability) {
  if (Number.isNaN(probability)) return "unknown";
  if (probability < 0.001) return "<0.1%";
  return `${(100 * probability).toFixed(probability < 0.0995 ? 1 : 0)}%`;
}

class Alternatives {
  card = byId("alternatives");

  constructor() {
    addEventListener("scroll", () => this.place(), { capture: true, passive: true });
    addEventListener("keydown", ({ key }) => key === "Escape" && this.hide());
  }

  /** Takes all the steps of a new output, since one token alone does not show how its vocabulary spells. */
  reset(steps) {
    this.areBytes = !steps.some(({ written, likeliest }) => [written, ...likeliest].some(({ token }) => token.includes("▁")));
    this.hide();
  }

  hide() {
    this.card.hidden = true;
  }

  /** `node` has several steps if a space or the bytes of a character are tokens of their own. */
  show(node, steps) {
    this.node = node;
    const lists = steps.map((step) => this.list(step));
    this.card.replaceChildren(element("h2", {}, "Likeliest tokens here"), ...lists);
    this.card.hidden = !steps.length;
    this.place();
  }

  /** A token that was written but is not among the likeliest goes last, set apart from them. */
  list({ written, likeliest }) {
    const isWritten = ({ token_id: id }) => id === written.token_id;
    const rows = likeliest.map((each) => this.row(each, isWritten(each) ? "written" : ""));
    if (!likeliest.some(isWritten)) rows.push(this.row(written, "written unlisted"));
    return element("ol", {}, ...rows);
  }

  row({ token, logprob }, className) {
    const probability = Math.exp(logprob ?? NaN);
    const tag = className ? [element("i", {}, "written")] : [];
    const row = element("li", { className }, quoted(tokenLabel(token, this.areBytes)), ...tag, element("span", {}, percent(probability)));
    row.style.setProperty("--p", probability || 0);
    return row;
  }

  /** Goes under the readout, where it hides no word. If the window has no room there, it goes beside the node's line. */
  place() {
    if (this.card.hidden) return;
    const { clientWidth, clientHeight } = document.documentElement;
    const [node, readout, card] = [this.node, byId("word-readout"), this.card].map((each) => each.getBoundingClientRect());
    const tops = [readout.bottom + CARD_GAP, node.bottom + CARD_GAP, node.top - CARD_GAP - card.height];
    const top = tops.find((each) => each + card.height <= clientHeight) ?? tops[0];
    const left = clamp(node.left, CARD_GAP, clientWidth - card.width - CARD_GAP);
    this.card.style.translate = `${Math.round(left)}px ${Math.round(top)}px`;
  }
}

const alternatives = new Alternatives();
