// From a vocabulary's spelling of tokens to what a person can read. Tests hold an axis's labels to the terminal's.

// A byte-level vocabulary spells a byte as the Latin-1 character, or if that is not visible, as the
// next character from U+0100 on.
const INVISIBLE = [...Array(256).keys()].filter((byte) => byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte === 0xad);
const ONE_BYTE = /^<0x([0-9A-F]{2})>$/; // Gemma's, of a character that its vocabulary lacks

function labels(tokens) {
  const texts = byteTexts(tokens) ?? tokens.map((token) => token.replaceAll("▁", " "));
  return texts.map((text) => printable(text.replace(/^ +| +$/g, "") || "▁").replaceAll("\t", "\\t"));
}

/** One token by itself, with its spaces as "▁". Bytes that are not whole characters are given in hexadecimal. */
function tokenLabel(token, areBytes) {
  const bytes = bytesIn(token);
  let text = token;
  if (areBytes && !bytes.includes(undefined)) {
    text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes));
    const spelled = (byte) => (byte < 0x80 ? String.fromCharCode(byte) : `\\x${byte.toString(16)}`);
    if (text.includes("\ufffd")) text = bytes.map(spelled).join("");
  }
  return printable(text).replaceAll(" ", "▁").replaceAll("\t", "\\t");
}

/** A character that spells no byte gives undefined. */
function bytesIn(token) {
  const byteOf = (code) => (code < 0x100 ? code : INVISIBLE[code - 0x100]);
  return Array.from(token, (character) => byteOf(character.codePointAt(0)));
}

function byteOrText(token) {
  const byte = ONE_BYTE.exec(token);
  return byte ? [parseInt(byte[1], 16)] : [...new TextEncoder().encode(token.replaceAll("▁", " "))];
}

/** The characters that each token has a byte of. Null if the tokens are not bytes. */
function byteTexts(tokens) {
  const pieces = tokens.map(tokens.some((token) => ONE_BYTE.test(token)) ? byteOrText : bytesIn);
  if (pieces.flat().includes(undefined)) return null;
  let characters;
  try {
    const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
    // The last character may never have been finished.
    characters = [...decoder.decode(Uint8Array.from(pieces.flat()), { stream: true }), "\ufffd"];
  } catch {
    return null;
  }
  let at = -1;
  return pieces.map((bytes) => {
    const places = bytes.map((byte) => (byte >> 6 === 0b10 ? at : ++at)); // 10xxxxxx continues one
    return [...new Set(places)].map((place) => characters[place]).join("");
  });
}
