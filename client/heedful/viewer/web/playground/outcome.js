// The answer on the page, and what can be done with it.

class Outcome {
  attention = new AttentionSection();

  /** `grpcPort()` gives the port for the copied Python. */
  constructor(grpcPort) {
    byId("show-maps").onclick = () => this.showMaps(byId("attention").hidden);
    byId("sentence").onchange = () => this.showMaps(true);
    byId("texts").onclick = (event) => this.follow(event.target.closest(".word"));
    byId("save").onclick = () => this.save();
    byId("copy-curl").onclick = () => this.copy(asCurl(this.answer.call));
    byId("copy-python").onclick = () => this.copy(asPython(this.answer.call, grpcPort()));
  }

  /** Shows the source, and gives a function that adds to the output. */
  begin(source) {
    for (const id of ["caption", "actions", "code", "attention"]) byId(id).hidden = true;
    Object.assign(byId("answer"), { hidden: false, ariaBusy: "true" });
    const words = new Words({ source, output: "" });
    return (piece) => {
      byId("output").append(printableLines(piece));
      if (!byId("texts").classList.contains("long")) words.arrange();
    };
  }

  /** Shows a work's result, or nothing if it has none. With `isOld`, it says that a later run gave none. */
  show(work, isOld = false) {
    Object.assign(byId("answer"), { hidden: !work?.result, ariaBusy: "false" });
    if (!work?.result) return;
    const { answer, model, saving } = work.result;
    Object.assign(this, { answer, model, saving });
    const question = answer.call.options.task === "answer" ? ["Question: ", quoted(work.draft.question)] : [];
    byId("caption").replaceChildren(...(isOld ? ["This is your last finished result. "] : []), ...question);
    byId("caption").hidden = false;
    byId("code").hidden = byId("attention").hidden = true;
    const texts = textsOf(answer, model);
    if (!answer.call.options.align) texts.notes.push("Words are not linked in a text this long.");
    this.words = new Words(texts);

    const sentences = answer.results.map(({ result }, i) => [`${i}`, `${i + 1}. ${excerpt(result.hypotheses[0].text)}`]);
    offer(byId("sentence"), sentences.length > 1 ? sentences : []);
    byId("show-maps").hidden = !sentences.length;
    byId("actions").hidden = false;
    if (sentences.length && byId("show-maps").ariaExpanded === "true") this.showMaps(true, false);
  }

  /** Clicking a word chooses its sentence for the maps. */
  follow(node) {
    const word = this.words?.byNode.get(node);
    if (!word || this.answer.results.length < 2) return;
    const side = byId("source").contains(node) ? "source" : "target";
    const index = this.answer.results.findIndex((each) => word.span[0] < each[side].end);
    if (index < 0 || index === byId("sentence").selectedIndex) return;
    byId("sentence").selectedIndex = index;
    if (!byId("attention").hidden) this.showMaps(true, false);
  }

  async showMaps(open, scroll = true) {
    byId("show-maps").ariaExpanded = open;
    byId("attention").hidden = !open;
    if (!open) return;
    const { answer, model } = this;
    const { result } = answer.results[Math.max(0, byId("sentence").selectedIndex)];
    const maps = {};
    const load = async (kind) => {
      try {
        return (maps[kind] ??= await fetchMap(kind, result, model, answer.call.options));
      } catch (error) {
        return { note: `No map: ${errorInWords(error, model)}` };
      }
    };
    await this.attention.show(Object.keys(KINDS), load, this.place, (place) => (this.place = { kind: place.kind }));
    if (scroll) requestAnimationFrame(() => byId("attention").scrollIntoView({ block: "nearest" }));
  }

  save() {
    const href = URL.createObjectURL(new Blob([this.saving.mark, this.answer.text], { type: "application/octet-stream" }));
    element("a", { href, download: this.saving.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /** By the old command, since `navigator.clipboard` is absent over plain HTTP from another host. */
  copy(code) {
    Object.assign(byId("code"), { hidden: false, textContent: code });
    getSelection().selectAllChildren(byId("code"));
    document.oncopy = (event) => {
      event.clipboardData.setData("text/plain", code);
      event.preventDefault();
    };
    const copied = document.execCommand("copy");
    document.oncopy = null;
    if (copied) getSelection().removeAllRanges();
    byId("status").textContent = copied ? "Copied." : "The call is selected below, ready to copy.";
  }
}
