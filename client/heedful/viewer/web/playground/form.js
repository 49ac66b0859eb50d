// The settings and the text, from which a call is made.

const TASKS = { translate: "Translate", summarize: "Summarise", other: "Generate" };
const FORMATS = {
  text: "Plain text",
  markdown: "Markdown",
  html: "HTML",
  xml: "XML",
  android: "Android strings",
  xliff: "XLIFF",
  srt: "SRT subtitles",
  vtt: "WebVTT subtitles",
  po: "Gettext catalogue",
  json: "JSON strings",
};
const DECLARED_ENCODING = /(<\?xml[^<>]*?encoding\s*=\s*["']|<meta\s[^<>]*?charset\s*=\s*["']?)(?!utf-8)[\w.-]+/i;
const MOST_LINKED = 30_000; // characters. Links and confidence make a reply fifty times its text.
const EXAMPLES = {
  translate: "Yesterday my sister did not want to return the borrowed bicycle.",
  summarize:
    "The town of Aldermoor will close its old stone bridge for six months from Monday. Engineers found deep " +
    "cracks in two of its arches after the floods in March. A ferry will carry walkers and cyclists across " +
    "the river every twenty minutes, free of charge. Drivers must use the ring road, which adds about a " +
    "quarter of an hour. Shopkeepers fear a quiet summer, and have asked the council to lower their rents. " +
    "The repairs are expected to cost two million pounds.",
  other: "Answer the question: what is the capital of France?",
};

const extensionOf = (name) => name.toLowerCase().match(/\.([^.]*)$/)?.[1] ?? "";
const formatOf = (name) => Object.keys(FORMATS).find((each) => DATA.extensions[each].includes(extensionOf(name))) ?? "text";

/** Throws for a file whose keys and code would be translated as prose. */
function checkKindOfFile(name) {
  const extension = extensionOf(name);
  const forced = "To translate all of it as prose, paste its text.";
  if (Object.hasOwn(DATA.converters, extension)) {
    const advice = `Turn it into XLIFF or PO with ${DATA.converters[extension]}, and open that.`;
    throw new Error(`${name} is not plain text, and Heedful cannot read its format. ${advice} ${forced}`);
  }
  if (DATA.tables.includes(extension)) {
    throw new Error(`${name} is a table. The command translates a column of it: heedful generate --field NAME. ${forced}`);
  }
}

/** With its byte-order mark, or null if this is no text. */
function decoded(bytes, encoding) {
  try {
    const text = new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes);
    return text.includes("\0") ? null : text;
  } catch {
    return null;
  }
}

/** "deu_Latn" and "de_DE" are German too. */
function languageName(code) {
  const [language] = code.match(/^[a-z]{2,3}(?![a-z])/i) ?? [];
  const name = language && new Intl.DisplayNames("en", { type: "language", fallback: "none" }).of(language);
  return !name ? code : language === code ? name : `${name} (${code})`;
}

/** Gives a select these [value, label], and hides it if there are none. Its choice stays if it can. */
function offer(select, options, otherwise = () => true) {
  const chosen = options.find(([value]) => value === select.value) ?? options.find(otherwise) ?? options[0];
  select.replaceChildren(...options.map(([value, label]) => new Option(printable(label), value)));
  if (chosen) select.value = chosen[0];
  select.parentElement.hidden = !options.length;
}

class Form {
  models = [];
  file = null; // { name, mark, text, typed }: `typed` is `text` as a textarea holds it, with no "\r"

  constructor() {
    this.tasks = choices(byId("task"), Object.entries(TASKS), () => this.chooseTask());
    offer(byId("format"), Object.entries(FORMATS));
    byId("model").onchange = () => this.chooseModel();
    byId("from").onchange = () => this.offerLanguages();
    byId("text").oninput = () => this.file && !byId("text").value && this.setText("");
    this.setModels([]);
  }

  get model() {
    return this.models.find((model) => model.name === byId("model").value);
  }

  get task() {
    return [...this.tasks].find(([, button]) => button.checked)?.[0] ?? "translate";
  }

  setModels(models) {
    this.models = models;
    byId("settings").hidden = !models.length;
    offer(byId("model"), models.map(({ name }) => [name, name]));
    if (models.length) this.chooseModel();
  }

  chooseModel() {
    const { family, device, precision, languages, language_pairs: pairs } = this.model;
    byId("origin").textContent = `Playground · ${family} on ${device}, in ${precision}`;
    const translates = languages.length + pairs.length > 0;
    this.tasks.get(translates ? "translate" : ["bart", "pegasus"].includes(family) ? "summarize" : "other").checked = true;
    this.chooseTask();
  }

  chooseTask() {
    byId("go").textContent = TASKS[this.task];
    byId("prefix").value = this.task === "summarize" && this.model.family === "t5" ? "summarize: " : "";
    for (const id of ["repair", "format"]) byId(id).parentElement.hidden = this.task !== "translate";
    this.offerLanguages();
  }

  offerLanguages() {
    const { languages = [], language_pairs: pairs = [] } = this.task === "translate" ? this.model : {};
    const named = (codes) =>
      [...new Set(codes)].filter(Boolean).map((code) => [code, languageName(code)]).sort((a, b) => a[1].localeCompare(b[1]));
    const sources = pairs.length ? pairs.map((pair) => pair.source) : languages;
    offer(byId("from"), named(sources), ([, name]) => name.startsWith("English"));
    const fitting = pairs.filter(({ source }) => !source || source === byId("from").value);
    const targets = pairs.length ? fitting.map((pair) => pair.target) : languages;
    offer(byId("to"), named(targets), ([code]) => code === targets.find((each) => each !== byId("from").value));
    byId("prefix").parentElement.hidden = targets.length > 0;
  }

  setText(text, name = null) {
    byId("text").value = text;
    this.file = name && { name, mark: "", text, typed: byId("text").value };
    byId("format").value = formatOf(name ?? "");
  }

  async open(file) {
    if (this.task === "translate") checkKindOfFile(file.name);
    const most = this.model?.limits.max_request_bytes ?? Infinity;
    if (file.size > most) throw new Error(`${file.name} has ${count(file.size, "byte")}; this server takes ${count(most, "byte")}`);
    const bytes = await file.arrayBuffer();
    const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[new Uint8Array(bytes.slice(0, 2)).join()];
    const text = decoded(bytes, encoding);
    if (text === null) throw new Error(`${file.name} is not UTF-8 text; save it as that and try again`);
    const [marked, format] = [text.startsWith("\ufeff"), formatOf(file.name)];
    const rest = text.slice(+marked);
    this.setText(marked && ["html", "xml", "xliff"].includes(format) ? rest.replace(DECLARED_ENCODING, "$1UTF-8") : rest, file.name);
    // Browsers and video players may take a file with no byte-order mark for a legacy encoding.
    if (marked && ["html", "srt"].includes(format)) this.file.mark = "\ufeff";
  }

  call() {
    const { task, file } = this;
    const typed = byId("text").value;
    // It may have been opened for a summary.
    if (task === "translate" && typed === file?.typed && byId("format").value === "text") checkKindOfFile(file.name);
    const text = typed === file?.typed ? file.text : file?.text.includes("\r\n") ? typed.replaceAll("\n", "\r\n") : typed;
    const shown = (id) => !byId(id).parentElement.hidden && byId(id).value;
    const linked = text.length <= MOST_LINKED;
    const options = {
      model: this.model.name,
      prefix: shown("prefix"),
      source_language: shown("from"),
      target_language: shown("to"),
      format: shown("format") !== "text" && shown("format"),
      task: task !== "other" && task,
      check: true,
      cite: task === "summarize",
      align: linked,
      logprobs: linked,
    };
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value));
    if (task !== "translate") return { rpc: "stream-generate", text, options: given };
    return { rpc: "generate-document", text, options: { ...given, repair: byId("repair").checked } };
  }

  /** Such as notes.de.md, for a call that was just made. */
  outputName({ options }) {
    const [, stem, extension] = (this.file?.name ?? "output").match(/^(.+?)(\.[^.]*)?$/s);
    if (options.task !== "translate") return `${stem}.${options.task ? "summary" : "out"}.txt`;
    const { format = "text", target_language: language = "out" } = options;
    // A gettext template, once it is filled in, is a catalogue.
    const fits = extension && formatOf(extension) === format && format !== "po";
    return `${stem}.${language}${fits ? extension : `.${DATA.extensions[format][0]}`}`;
  }
}
