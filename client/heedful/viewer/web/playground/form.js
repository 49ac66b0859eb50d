// The settings, and the call that they make of a text.

const TASKS = { translate: "Translate", summarize: "Summarise", answer: "Answer a question", other: "Generate" };
const MOST_LINKED = 30_000; // characters. Links and confidence make a reply fifty times its text.
const MOST_WITH_ALTERNATIVES = 5_000; // characters. Alternatives more than double that reply.
const ALTERNATIVES = 5; // for each token

/** "deu_Latn" and "de_DE" are German too. */
function languageName(code) {
  const [language] = code.match(/^[a-z]{2,3}(?![a-z])/i) ?? [];
  const name = language && new Intl.DisplayNames("en", { type: "language", fallback: "none" }).of(language);
  return !name ? code : language === code ? name : `${name} (${code})`;
}

/** Gives a select these [value, label], and hides it if there are none. The first of `wanted` on offer is chosen. */
function offer(select, options, ...wanted) {
  select.replaceChildren(...options.map(([value, label]) => new Option(printable(label), value)));
  select.value = wanted.find((each) => options.some(([value]) => value === each)) ?? options[0]?.[0];
  select.parentElement.hidden = !options.length;
}

function usualTask({ family, languages, language_pairs: pairs }) {
  if (languages.length + pairs.length > 0) return "translate";
  return ["bart", "pegasus"].includes(family) ? "summarize" : "other";
}

class Form {
  editor = new Editor();
  models = [];
  // What was chosen outlasts a model or a task that does not offer it. There is a prefix for each task.
  chosen = { task: "translate", prefixes: {} };

  constructor() {
    const choose = (change) => this.show(Object.assign(this.chosen, change));
    this.tasks = choices(byId("task"), Object.entries(TASKS), (task) => choose({ task }));
    for (const id of ["model", "from"]) byId(id).onchange = () => choose({ [id]: byId(id).value });
    byId("to").onchange = () => (this.chosen.to = byId("to").value);
    byId("prefix").oninput = () => (this.chosen.prefixes[this.task] = byId("prefix").value);
    this.show();
  }

  get model() {
    return this.models.find(({ name }) => name === this.chosen.model) ?? this.models[0];
  }

  get task() {
    return this.chosen.task;
  }

  /** All that the person has entered, as plain data. */
  get draft() {
    const { value: question } = byId("question");
    return { ...this.editor.contents, question, repair: byId("repair").checked, chosen: structuredClone(this.chosen) };
  }

  set draft({ question, repair, chosen, ...contents }) {
    this.editor.contents = contents;
    byId("question").value = question;
    byId("repair").checked = repair;
    this.chosen = structuredClone(chosen);
    this.show();
  }

  setModels(models) {
    if (JSON.stringify(models) === JSON.stringify(this.models)) return;
    this.models = models;
    this.show();
  }

  show() {
    const { model, chosen } = this;
    byId("settings").hidden = !model;
    if (!model) return;
    const { name, family, device, precision } = model;
    // The task stays within a family of models.
    Object.assign(chosen, { model: name, family, task: family === chosen.family ? chosen.task : usualTask(model) });
    const { task } = chosen;
    offer(byId("model"), this.models.map((each) => [each.name, each.name]), name);
    byId("origin").textContent = `Playground · ${family} on ${device}, in ${precision}`;
    this.tasks.get(task).checked = true;
    this.tasks.get("answer").parentElement.hidden = !["t5", "mt5"].includes(family);
    byId("go").textContent = task === "answer" ? "Answer" : TASKS[task];
    byId("text").placeholder = `Type or paste ${task === "answer" ? "the passage to ask about" : "a text"}, or drop a file here.`;
    byId("question").parentElement.hidden = task !== "answer";
    for (const id of ["repair", "format"]) byId(id).parentElement.hidden = task !== "translate";
    this.offerLanguages();
    byId("prefix").value = chosen.prefixes[task] ?? (task === "summarize" && family === "t5" ? "summarize: " : "");
    byId("prefix").parentElement.hidden = task === "answer" || byId("to").length > 0;
  }

  offerLanguages() {
    const { languages = [], language_pairs: pairs = [] } = this.task === "translate" ? this.model : {};
    const named = (codes) =>
      [...new Set(codes)].filter(Boolean).map((code) => [code, languageName(code)]).sort((a, b) => a[1].localeCompare(b[1]));
    const sources = named(pairs.length ? pairs.map((pair) => pair.source) : languages);
    offer(byId("from"), sources, this.chosen.from, sources.find(([, name]) => name.startsWith("English"))?.[0]);
    const fitting = pairs.filter(({ source }) => !source || source === byId("from").value);
    const targets = pairs.length ? fitting.map((pair) => pair.target) : languages;
    offer(byId("to"), named(targets), this.chosen.to, targets.find((each) => each !== byId("from").value));
  }

  call() {
    const { task, editor: { text, file } } = this;
    const shown = (id) => !byId(id).parentElement.hidden && byId(id).value;
    // The file may have been opened for another task.
    if (text === file?.text && shown("format") === "text") checkKindOfFile(file.name);
    const question = byId("question").value.trim();
    if (task === "answer" && !question) throw new Error("there is no question; type one above the text");
    const linked = text.length <= MOST_LINKED;
    const options = {
      model: this.model.name,
      prefix: task === "answer" ? `question: ${question} context: ` : shown("prefix"),
      source_language: shown("from"),
      target_language: shown("to"),
      format: shown("format") !== "text" && shown("format"),
      task: task !== "other" && task,
      check: true,
      cite: ["summarize", "answer"].includes(task),
      align: linked,
      logprobs: linked,
      top_logprobs: text.length <= MOST_WITH_ALTERNATIVES && ALTERNATIVES,
    };
    const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value));
    if (task !== "translate") return { rpc: "stream-generate", text, options: given };
    return { rpc: "generate-document", text, options: { ...given, repair: byId("repair").checked } };
  }
}
