// From a vocabulary's spelling of tokens to the labels of an axis. Tests hold it to the terminal's.

// A byte-level vocabulary spells a byte as the Latin-1 character, or if that is not visible, as the
// next character from U+0100 on.
const INVISIBLE = [...Array(256).keys()].filter((byte) => byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte === 0xad);

function labels(tokens) {
  const texts = byteTexts(tokens) ?? tokens.map((token) => token.replaceAll("▁", " "));
  return texts.map((text) => printable(text.replace(/^ +| +$/g, "") || "▁").replaceAll("\t", "\\t"));
}

/** The characters that each token has a byte of. Null if the tokens are not bytes. */
function byteTexts(tokens) {
  const byteOf = (code) => (code < 0x100 ? code : INVISIBLE[code - 0x100]);
  const pieces = tokens.map((token) => Array.from(token, (character) => byteOf(character.codePointAt(0))));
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
