// The server speaks to programmers, in the names of options. This says the same in the page's words.

const QUOTATION = /(?<!\w)(['"])(?:\\.|(?!\1).)*\1/g;
const OPTION = /[a-z]_[a-z]|`|(?<!\w)--[a-z]|\w=|\b(?:set|give|pass|with) (?:truncate|split|task|check|cite|align|repair|format)\b/;

/** A message up to the first clause that names an option. That may leave nothing. */
function withoutOptions(message) {
  const unquoted = message.replace(QUOTATION, (quotation) => "x".repeat(quotation.length));
  const at = unquoted.search(OPTION);
  return at < 0 ? message : message.slice(0, Math.max(0, unquoted.lastIndexOf(";", at)));
}

const BUSY = () => "the server is too busy just now; try again in a moment";
const STOPPING = () => "the server is shutting down; try again when it is back";
const TOO_LONG = () => "the text is too long for this server; give it a part at a time";
const ERRORS = {
  SOURCE_TOO_LONG: ({ model }) =>
    `the text is too long: this model reads ${count(model.limits.max_source_tokens, "token")} at most, ` +
    "and a token is a word or part of one; shorten the text",
  TARGET_TOO_LONG: () => "the output is too long for this server to read again",
  DOCUMENT_TOO_LONG: TOO_LONG,
  REQUEST_TOO_LARGE: TOO_LONG,
  CACHE_TOO_SMALL: TOO_LONG,
  ATTENTION_TOO_LARGE: () => "the maps of a text this long are larger than this server sends",
  EMPTY_INPUT: () => "there is no text; type one, or drop a file",
  MALFORMED_REQUEST: () => "the server could not read the text, which may have a broken character in it",
  MALFORMED_DOCUMENT: ({ said }) => `${said || "the text is not in this format"}; mend the text, or choose another Format`,
  WRONG_LANGUAGE: ({ said }) => `${said || "the file names another language"}; choose the file's languages above, or correct the file`,
  UNKNOWN_LANGUAGE: ({ said }) => said || "the model does not know these languages; choose others above",
  CONFLICTING_OPTIONS: () => "the text begins with an instruction for another language or task; take that out, or choose Generate",
  UNKNOWN_MODEL: () => "the server no longer has this model; run the text again with one that it has",
  MISSING_KEY: () => "this server needs an API key",
  KEY_LIMIT: () => "this API key has as much work running as it may; try again in a moment",
  QUEUE_FULL: BUSY,
  QUEUE_BYTES_FULL: BUSY,
  QUEUE_TOO_SLOW: BUSY,
  DRAINING: STOPPING,
  STOPPED: STOPPING,
};

/** `model` is the one that was called. */
function errorInWords(error, model) {
  if (!error.reason && !error.requestId) return printable(error.message); // It is the page's own.
  const said = withoutOptions(error.message);
  if (Object.hasOwn(ERRORS, error.reason)) return printable(ERRORS[error.reason]({ said, model }));
  const id = error.requestId && !said.includes(error.requestId) ? ` (request ${error.requestId})` : "";
  return printable((said || "the server could not do this with this text and this model") + id);
}

function warningInWords({ kind, message, target }) {
  if (kind !== "length") return withoutOptions(message) || "this may be wrong, so compare it with the source";
  return target && target[0] < target[1]
    ? "the model is set to write at least this much, and had to add the marked part, so it may be invented"
    : "the output was cut off, since the model writes no more than this at once; try a shorter text";
}

function caveatInWords({ caveat, task }, model) {
  if (/other$/i.test(task)) return "Only repetition was checked, since the page cannot tell what the model was asked to do.";
  if (!model.calibrated) return "The links between words are rough for this model, and so are the warnings and the risk.";
  return withoutOptions(caveat).replace(/^(.)(.*?)\.?$/s, (_, first, rest) => `${first.toUpperCase()}${rest}.`);
}
