// The source and the output. A word under the pointer or in focus lights up its partners.

class Words {
  constructor({ source, output, links, probabilities, notes }) {
    this.probabilities = probabilities;
    this.source = this.write(byId("source"), source, false);
    this.output = this.write(byId("output"), output, probabilities !== null);
    this.links = links.map(([from, to, weight]) => ({
      ends: [this.source[from], this.output[to]],
      weight,
      path: document.createElementNS(byId("links").namespaceURI, "path"),
    }));
    byId("links").append(...this.links.map((link) => link.path));
    for (const { ends } of this.links) ends[0].node.classList.add("used");
    byId("source").classList.toggle("aligned", links.length > 0);
    byId("word-notes").textContent = notes.join(" ");
    byId("confidence-legend").hidden = !probabilities;
    this.choose(null);
    this.arrange();
    addEventListener("resize", () => this.arrange());
  }

  write(box, described, scored) {
    const words = described.map(({ gap, parts, ...flags }) => {
      const text = parts.map((part) => part.text).join("");
      const className = ["word", ...Object.keys(flags).filter((flag) => flags[flag])].join(" ");
      const pieces = scored ? parts.map((part) => this.token(part)) : [text];
      const node = element("span", { className }, ...pieces);
      const word = { node, text, scores: scored ? parts.filter((part) => part.tokens.length) : [] };
      node.onpointerenter = node.onfocus = () => this.choose(word);
      node.onpointerleave = () => this.choose(this.focused());
      node.onblur = () => this.choose(null);
      box.append(gap, node);
      return word;
    });
    if (words.length) rove([words.map((word) => word.node)]);
    return words;
  }

  token(part) {
    if (!part.tokens.length) return part.text;
    const node = element("span", { className: "token" }, part.text);
    node.style.setProperty("--p", this.probability(part));
    return node;
  }

  probability({ tokens }) {
    return tokens.reduce((product, token) => product * this.probabilities[token], 1);
  }

  focused() {
    return [...this.source, ...this.output].find((word) => word.node === document.activeElement);
  }

  choose(word) {
    for (const node of byId("texts").querySelectorAll(".chosen, .linked")) {
      node.classList.remove("chosen", "linked");
    }
    const readout = byId("word-readout");
    if (!word) {
      readout.replaceChildren("Point at a word, or reach it with Tab and the arrow keys.");
      return;
    }
    word.node.classList.add("chosen");
    readout.replaceChildren(quoted(word.text));

    const links = this.links.filter((link) => link.ends.includes(word));
    links.sort((a, b) => b.weight - a.weight);
    links.forEach(({ ends, weight, path }, i) => {
      const partner = ends.find((end) => end !== word);
      partner.node.classList.add("linked");
      path.classList.add("linked");
      if (i === 0) this.reveal(partner.node);
      const lead = i > 0 ? ", " : ends[0] === word ? " became " : " came from ";
      readout.append(lead, quoted(partner.text), ` (${weight.toFixed(2)})`);
    });
    if (!links.length && this.links.length) readout.append(" has no link");

    word.scores.forEach((part, i) => {
      readout.append(i === 0 ? " · confidence " : ", ");
      if (word.scores.length > 1) readout.append(quoted(part.text), " ");
      readout.append(`${Math.round(100 * this.probability(part))}%`);
    });
  }

  /** Scrolls a word's own box to it. Scrolling the page would move the word under the pointer. */
  reveal(node) {
    const box = node.parentElement;
    const top = node.offsetTop - box.scrollTop;
    if (top < 0 || top + node.offsetHeight > box.clientHeight) {
      box.scrollTop = node.offsetTop - box.clientHeight / 2;
    }
  }

  /** Starts the output under the source's first word, and not under its prefix, if there is room. */
  indent() {
    const [source, output] = [this.source, this.output].map(
      (words) => words.find((word) => !word.node.classList.contains("special")).node.offsetLeft,
    );
    const last = this.output.at(-1).node;
    const room = byId("output").clientWidth - last.offsetLeft - last.offsetWidth - 1;
    byId("output").style.paddingLeft = `${clamp(source - output, 0, room)}px`;
  }

  arrange() {
    const texts = byId("texts");
    const fitsOneLine = (box) => box.scrollWidth <= box.clientWidth && !box.textContent.includes("\n");
    texts.classList.remove("long");
    byId("output").style.paddingLeft = "";
    if (![byId("source"), byId("output")].every(fitsOneLine)) {
      texts.classList.add("long");
      return;
    }
    if (this.links.length) this.indent();
    const { left, height } = byId("links").getBoundingClientRect();
    for (const { ends, weight, path } of this.links) {
      const [from, to] = ends
        .map((word) => word.node.getBoundingClientRect())
        .map((box) => box.left + box.width / 2 - left);
      path.setAttribute("d", `M${from},0 C${from},${height / 2} ${to},${height / 2} ${to},${height}`);
      path.setAttribute("stroke-width", 0.5 + 2 * weight);
    }
  }
}
