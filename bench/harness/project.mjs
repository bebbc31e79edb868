import { createRequire } from 'node:module';
import path from 'node:path';

export const BENCH = path.dirname(import.meta.dirname);
export const ROOT = path.dirname(BENCH);

/** Loads the built package and its own dependencies, never the copies that the peers bring. */
export const load = createRequire(path.join(ROOT, 'package.json'));
