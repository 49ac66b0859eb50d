// The source and the output. A word under the pointer or in focus lights up its partners.

const LINK_HINT = "A link's strength, from 0 to 1, is how much the two words prefer each other.";
const ALTERNATIVES_HINT = "The output's tokens show what else the model might have written.";

/** The linked and special spans, and between them whatever blanks set apart. A hole has no length. */
function wordSpans(characters, known) {
  const spans = [];
  let done = 0;
  const last = [characters.length, characters.length];
  const distinct = new Map(known.map((span) => [span.join(), span])).values();
  for (const span of [...[...distinct].sort((a, b) => a[0] - b[0] || a[1] - b[1]), last]) {
    const [start, end] = span;
    if (start < done || end > characters.length) continue;
    for (let at = done; at < start; at++) {
      if (!characters[at].trim()) continue;
      if (at > done && spans.at(-1)?.[1] === at) spans.at(-1)[1]++;
      else spans.push([at, at + 1]);
    }
    if (span !== last) spans.push([start, end]);
    done = Math.max(start, end);
  }
  return spans;
}

/**
 * From each token's [span, log-probability, step] to marks that do not overlap. A token with no text
 * of its own, such as a space or one byte of a character, counts with the next, unless it is at one of
 * the `holes`, which then gets its step. Only a result with alternatives has steps.
 */
function tokenMarks(characters, tokens, holes) {
  const marks = [];
  let done = 0;
  for (const [span, logprob, ...steps] of tokens) {
    const probability = Math.exp(logprob ?? NaN);
    let [start, end] = span ?? [done, done];
    done = end;
    if (start === end && holes.has(start)) {
      holes.get(start).steps.push(...steps);
      continue;
    }
    while (start < characters.length && !characters[start].trim()) start++;
    if (start >= characters.length) continue;
    end = Math.max(end, start + 1);
    const last = marks.at(-1);
    if (last && start < last.span[1] && last.span[0] < end) {
      last.span[1] = Math.max(last.span[1], end);
      last.probability *= probability;
      last.steps.push(...steps);
    } else {
      marks.push({ span: [start, end], probability, steps, make: tokenNode });
    }
  }
  return marks;
}

function tokenNode() {
  const node = element("span", { className: Number.isNaN(this.probability) ? "token unscored" : "token" });
  node.style.setProperty("--p", this.probability);
  return node;
}

class Words {
  constructor({ links = [], tokens = [], specials = { source: [], output: [] }, notes = [], ...texts }) {
    // With nothing to show for a word there are none, which keeps a long document light.
    const hasWords = links.length + tokens.length > 0;
    const cut = (side, end) => {
      const characters = [...texts[side]];
      const known = [...specials[side], ...links.map((link) => link[end])];
      return (hasWords ? wordSpans(characters, known) : specials[side]).map((span) => {
        const special = specials[side].some(([start]) => start === span[0]);
        const make = () => element("span", { className: special ? "word special" : "word" });
        const text = characters.slice(...span).join("");
        return { span, special, make, isHole: !text, text: text || "[?]", tokens: [], steps: [] };
      });
    };
    this.source = cut("source", "source");
    this.output = cut("output", "target");
    const holes = new Map(this.output.filter((word) => word.isHole).map((word) => [word.span[0], word]));
    const scored = tokenMarks([...texts.output], tokens, holes);
    const boxes = { source: byId("source"), output: byId("output"), findings: byId("findings") };
    showTexts(boxes, texts, { source: this.source, output: [...this.output, ...scored] });

    this.byNode = new Map([...this.source, ...this.output].flatMap((word) => word.nodes.map((node) => [node, word])));
    for (const token of scored) {
      for (const node of token.nodes) {
        this.byNode.get(node.parentElement)?.tokens.push({ ...token, node });
      }
    }
    const steps = tokens.flatMap(([, , step]) => step ?? []);
    this.hasAlternatives = steps.length > 0;
    alternatives.reset(steps);
    this.link(links);
    if (hasWords) [this.source, this.output].forEach((words) => this.listen(words));

    const isSummary = texts.output && texts.source.length > 2 * texts.output.length;
    byId("texts").style.setProperty("--source-width", isSummary ? "1.5fr" : "1fr");
    byId("word-notes").textContent = notes.join(" ");
    byId("word-readout").hidden = !hasWords;
    byId("confidence-legend").hidden = !tokens.length;
    byId("risk").replaceChildren(...(texts.risk === undefined ? [] : ["Risk", riskMeter(texts.risk)]));
    this.choose(null);
    this.arrange();
    const extracted = byId("source").querySelector("[data-kind=extracted]");
    if (extracted) reveal(extracted);
    onresize = () => this.arrange();
  }

  link(links) {
    const [source, output] = [this.source, this.output].map(
      (words) => new Map(words.map((word) => [word.span.join(), word])),
    );
    this.links = links
      .map((link) => ({
        ends: [source.get(link.source.join()), output.get(link.target.join())],
        weight: link.weight,
        path: document.createElementNS(byId("links").namespaceURI, "path"),
      }))
      .filter(({ ends }) => ends.every(Boolean));
    for (const { ends } of this.links) ends[0].nodes[0].classList.add("used");
    byId("source").classList.toggle("aligned", this.links.length > 0);
  }

  listen(words) {
    for (const word of words) {
      for (const node of word.nodes) {
        node.onpointerover = ({ target }) => this.choose(target);
        node.onpointerleave = () => this.choose(document.activeElement);
        node.addEventListener("focusin", ({ target }) => this.choose(target));
        node.addEventListener("focusout", () => this.choose(null));
      }
    }
    // Where tokens have alternatives, the keys stop at each token, and not only at each word.
    const stops = words.flatMap(({ tokens, nodes }) => (this.hasAlternatives && tokens.length ? tokens.map(({ node }) => node) : nodes[0]));
    if (this.hasAlternatives) stops.forEach((node) => node.setAttribute("aria-describedby", "alternatives"));
    if (stops.length) rove([stops]);
  }

  /** Chooses the word and the token that `target` is in, if any. */
  choose(target) {
    for (const node of byId("texts").querySelectorAll(".chosen, .linked, .pointed")) {
      node.classList.remove("chosen", "linked", "pointed");
    }
    const word = this.byNode.get(target?.closest(".word"));
    const readout = byId("word-readout");
    if (!word) {
      const hint = this.links.length ? LINK_HINT : this.hasAlternatives ? ALTERNATIVES_HINT : "";
      readout.replaceChildren(`Point at a word, or Tab to it. ${hint}`);
      alternatives.hide();
      return;
    }
    word.nodes.forEach((node) => node.classList.add("chosen"));
    readout.replaceChildren(quoted(word.text));

    const links = this.links.filter((link) => link.ends.includes(word));
    links.sort((a, b) => b.weight - a.weight);
    links.forEach(({ ends, weight, path }, i) => {
      const partner = ends.find((end) => end !== word);
      for (const node of [...partner.nodes, path]) node.classList.add("linked");
      if (i === 0) reveal(partner.nodes[0]);
      const lead = i > 0 ? ", " : ends[0] === word ? " became " : " came from ";
      readout.append(lead, quoted(partner.text), ` (${i ? "" : "link strength "}${weight.toFixed(2)})`);
    });
    if (!links.length && this.links.length) readout.append(" has no link");

    word.tokens.forEach(({ node, probability }, i) => {
      readout.append(i === 0 ? " · confidence " : ", ");
      if (word.tokens.length > 1) readout.append(quoted(node.textContent), " ");
      readout.append(Number.isNaN(probability) ? "unknown" : `${Math.round(100 * probability)}%`);
    });

    // A word's box is a little larger than its tokens' boxes, and a hole has no tokens.
    const token = word.tokens.find(({ node }) => node.contains(target)) ?? word.tokens[0];
    if (this.hasAlternatives && word.tokens.length > 1) token.node.classList.add("pointed");
    alternatives.show(token?.node ?? word.nodes[0], (token ?? word).steps);
  }

  /** Starts the output under the source's first word, and not under its prefix, if there is room. */
  indent() {
    const [source, output] = [this.source, this.output].map(
      (words) => words.find((word) => !word.special).nodes[0].offsetLeft,
    );
    const last = byId("output").lastElementChild;
    const room = byId("output").clientWidth - last.offsetLeft - last.offsetWidth - 1;
    byId("output").style.paddingLeft = `${clamp(source - output, 0, room)}px`;
  }

  arrange() {
    const texts = byId("texts");
    const boxes = [byId("source"), byId("output")];
    texts.classList.remove("long");
    byId("output").style.paddingLeft = "";
    byId("links").replaceChildren();
    if (boxes.some((box) => box.textContent.trim().includes("\n") || box.scrollWidth > box.clientWidth)) {
      texts.classList.add("long");
      return;
    }
    if (!this.links.length) return;
    this.indent();
    byId("links").append(...this.links.map((link) => link.path));
    const { left, height } = byId("links").getBoundingClientRect();
    for (const { ends, weight, path } of this.links) {
      const [from, to] = ends
        .map((word) => word.nodes[0].getBoundingClientRect())
        .map((box) => box.left + box.width / 2 - left);
      path.setAttribute("d", `M${from},0 C${from},${height / 2} ${to},${height / 2} ${to},${height}`);
      path.setAttribute("stroke-width", 0.5 + 2 * weight);
    }
  }
}
