// Reads a file, and names the file that its output is saved as.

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
    throw new Error(`${name} is a table, which this page cannot read. The heedful command can translate a column of it. ${forced}`);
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

/** Gives { name, text, mark }, where `mark` is what the saved output must begin with. */
async function readFile(file, mostBytes) {
  const { name, size } = file;
  if (size > mostBytes) throw new Error(`${name} has ${count(size, "byte")}; this server takes ${count(mostBytes, "byte")}`);
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(`${name} cannot be read; it may be a folder`);
  });
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[new Uint8Array(bytes.slice(0, 2)).join()];
  const whole = decoded(bytes, encoding);
  if (whole === null) throw new Error(`${name} is not UTF-8 text; save it as that and try again`);
  if (!whole.trim()) throw new Error(`${name} is empty`);
  const [marked, format] = [whole.startsWith("\ufeff"), formatOf(name)];
  const rest = whole.slice(+marked);
  const text = marked && ["html", "xml", "xliff"].includes(format) ? rest.replace(DECLARED_ENCODING, "$1UTF-8") : rest;
  // Browsers and video players may take a file with no byte-order mark for a legacy encoding.
  return { name, text, mark: marked && ["html", "srt"].includes(format) ? "\ufeff" : "" };
}

/** Such as notes.de.md, for a call with these options. */
function outputName(file, { task, format = "text", target_language: language = "out" }) {
  const [, stem, extension] = (file?.name ?? "output").match(/^(.+?)(\.[^.]*)?$/s);
  if (task !== "translate") return `${stem}.${{ summarize: "summary", answer: "answer" }[task] ?? "out"}.txt`;
  // A gettext template, once it is filled in, is a catalogue.
  const fits = extension && formatOf(extension) === format && format !== "po";
  return `${stem}.${language}${fits ? extension : `.${DATA.extensions[format][0]}`}`;
}
