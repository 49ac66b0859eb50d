// The text box, with the text's format and the file that it came from.

/** A text as a textarea holds it. */
const asTyped = (text) => text.replace(/\r\n?/g, "\n");

class Editor {
  file = null; // as `readFile` gives it
  forgotten = null; // the file and format of a text that was typed over, in case that is undone

  constructor() {
    const box = byId("text");
    offer(byId("format"), Object.entries(FORMATS));
    byId("close-file").onclick = () => {
      this.forgetFile();
      box.focus();
    };
    let replacesAll = false;
    box.addEventListener("beforeinput", () => {
      replacesAll = !box.value.slice(0, box.selectionStart).trim() && !box.value.slice(box.selectionEnd).trim();
    });
    box.addEventListener("input", () => {
      if (this.file && (replacesAll || !this.hasWordsOfFile())) this.forgetFile();
      if (this.forgotten && box.value === asTyped(this.forgotten.file.text)) this.attach(this.forgotten);
    });
  }

  get contents() {
    return { text: byId("text").value, file: this.file, format: byId("format").value };
  }

  set contents({ text, file = null, format = formatOf(file?.name ?? "") }) {
    byId("text").value = text;
    this.attach({ file, format });
  }

  attach({ file, format }) {
    Object.assign(this, { file, forgotten: null, words: null });
    byId("format").value = format;
    byId("file-label").hidden = !file;
    byId("file-name").textContent = printable(file?.name ?? "");
  }

  /** A format that the person chose stays. */
  forgetFile() {
    const { file, format } = this.contents;
    this.attach({ file: null, format: format === formatOf(file.name) ? "text" : format });
    this.forgotten = { file, format };
  }

  hasWordsOfFile() {
    this.words ??= new Set(this.file.text.split(/\s+/));
    for (const [word] of byId("text").value.matchAll(/\S+/g)) if (this.words.has(word)) return true;
    return false;
  }

  /** The text with its file's line ends. */
  get text() {
    const [typed, original = ""] = [byId("text").value, this.file?.text];
    return typed === asTyped(original) ? original : original.includes("\r\n") ? typed.replaceAll("\n", "\r\n") : typed;
  }
}
