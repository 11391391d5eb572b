// A file's bytes as text that can be edited, and back, with nothing lost on the way.
// A byte that is not UTF-8 becomes a lone surrogate, U+DC80 to U+DCFF, as the server expects.

const TAIL = "[\\x80-\\xbf]";
const CHARACTER = [
  `[\\xc2-\\xdf]${TAIL}`,
  `(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef]${TAIL})${TAIL}`,
  `(?:\\xf0[\\x90-\\xbf]|\\xf4[\\x80-\\x8f]|[\\xf1-\\xf3]${TAIL})${TAIL}${TAIL}`,
].join("|");
const NOT_ASCII = new RegExp(`${CHARACTER}|[\\x80-\\xff]`, "g");
const STRAY_BYTE = /([\udc80-\udcff])/u;
const BYTE_ORDER_MARK = "\ufeff";

function decode(bytes) {
  const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
  const letters = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  return letters.replace(NOT_ASCII, (found, at) =>
    found.length > 1
      ? utf8.decode(bytes.subarray(at, at + found.length))
      : String.fromCharCode(0xdc00 + bytes[at]),
  );
}

export function encode(text) {
  const pieces = text.split(STRAY_BYTE);
  const parts = pieces.map((piece, place) =>
    place % 2 ? Uint8Array.of(piece.charCodeAt(0) - 0xdc00) : piece,
  );
  return new Blob(parts, { type: "text/plain" });
}

export const hasStrayBytes = (text) => STRAY_BYTE.test(text);

// A text box has only one kind of line end, and would hide a byte order mark.
export class Original {
  constructor(bytes) {
    this.whole = decode(bytes);
    this.mark = this.whole.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
    this.lineEnd = this.whole.match(/\r\n|\r|\n/)?.[0] ?? "\n";
    this.shown = this.whole.slice(this.mark.length).replace(/\r\n?/g, "\n");
  }

  // The file that the text in the box stands for.
  edited(shown) {
    return shown === this.shown ? this.whole : this.mark + shown.replaceAll("\n", this.lineEnd);
  }
}
