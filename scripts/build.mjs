import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { bundleConsole } from './bundle-console.mjs';
import { bundleWorkflows } from './bundle-workflows.mjs';

const require = createRequire(import.meta.url);
const root = path.dirname(import.meta.dirname);
const tsc = path.join(path.dirname(require.resolve('typescript/package.json')), 'bin/tsc');

execFileSync(process.execPath, [tsc, '-p', root], { stdio: 'inherit' });
await bundleWorkflows(path.join(root, 'dist/src/workflows/index.js'), path.join(root, 'dist/workflow-bundle.js'));
await bundleConsole(path.join(root, 'console'), path.join(root, 'dist/console'));
const command = path.join(root, require('../package.json').bin.perdure);
if (existsSync(command)) chmodSync(command, 0o755);
