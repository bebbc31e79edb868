import { createHash } from 'node:crypto';

/** Numbers in [0, 1). Each purpose has its own sequence, so that timing cannot shift one's draws to another. */
export function randomOf(seed: number, purpose: string) {
  let draws = 0;
  return () => createHash('sha256').update(`${seed}/${purpose}/${draws++}`).digest().readUInt32BE() / 2 ** 32;
}
