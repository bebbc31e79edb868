// In the sandbox, each look-up of a global costs more than hashing a character does.
const { imul } = Math;

/**
 * A 64-bit fingerprint that the workflow sandbox, which has no crypto, can compute. It tells apart values within one
 * run and is not a defence against forgery. Ids in stored histories derive from it, so it must never change.
 */
export function fingerprint(text: string): string {
  let low = 0x811c9dc5;
  let high = 0x9e3779b9 ^ text.length;
  for (let index = 0; index < text.length; index++) {
    low = imul(low ^ text.charCodeAt(index), 0x01000193);
    low = (low << 13) | (low >>> 19);
    high = imul(high + low, 0x85ebca6b);
    high ^= high >>> 15;
  }
  return hex(low ^ imul(high, 0x27d4eb2f)) + hex(high);
}

function hex(word: number): string {
  const mixed = imul(word ^ (word >>> 16), 0xc2b2ae35);
  return ((mixed ^ (mixed >>> 13)) >>> 0).toString(16).padStart(8, '0');
}
