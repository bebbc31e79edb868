import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import path from 'node:path';

const require = createRequire(import.meta.url);
const root = path.dirname(import.meta.dirname);
const tsc = path.join(path.dirname(require.resolve('typescript/package.json')), 'bin/tsc');

execFileSync(process.execPath, [tsc, '-p', root], { stdio: 'inherit' });
