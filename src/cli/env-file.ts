import { readFileSync, statSync } from 'node:fs';
import { decodeText } from './text';

/** Adds the variables of `.env` in the current folder to the environment. One that is already set keeps its value. */
export async function loadEnvFile(): Promise<void> {
  // Python's virtual environments are often folders of this name.
  if (statSync('.env', { throwIfNoEntry: false })?.isDirectory() !== false) return;
  const { parse } = await import('dotenv');
  for (const [name, value] of Object.entries(parse(decodeText(readFileSync('.env'), '.env'))))
    process.env[name] ??= value;
}
