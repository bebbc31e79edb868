import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { Command } from 'commander';
import { messageOf, PerdureError } from '../../agent/errors';
import { print, safe, shellCommand } from '../output';

type Section = Record<string, string> | undefined;
type Manifest = Record<'scripts' | 'dependencies' | 'devDependencies', Section> & { name?: string };

const MANIFEST = 'package.json';

export function define(command: Command): void {
  command.action((folder = '.') => {
    const template = path.join(path.dirname(require.resolve('perdure/package.json')), 'template');
    const manifest = manifestFor(folder, readManifest(path.join(template, MANIFEST)));
    for (const file of readdirSync(template, { recursive: true, encoding: 'utf8' }).sort()) {
      if (!statSync(path.join(template, file)).isFile()) continue;
      // npm leaves these names out of a package.
      const name = file.replace(/^_/, '.');
      const target = path.join(folder, name);
      const existed = existsSync(target);
      print(`${existed ? (name === MANIFEST ? 'updated' : 'kept   ') : 'created'} ${safe(target)}`);
      if (existed && name !== MANIFEST) continue;
      mkdirSync(path.dirname(target), { recursive: true });
      writeFileSync(target, name === MANIFEST ? manifest : readFileSync(path.join(template, file)));
    }
    const enter = path.relative('.', folder) === '' ? [] : [shellCommand('cd', folder)];
    print(['\nNext:', ...enter, 'npm install', 'npm test', 'npm run dev'].join('\n  '));
  });
}

function readManifest(file: string): Manifest {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(file))) as Manifest;
  } catch (error) {
    throw new PerdureError('invalid_input', `${file} cannot be read: ${messageOf(error)}`);
  }
}

/** Adds to the folder's own manifest, if it has one, and changes nothing that is in it. */
function manifestFor(folder: string, template: Manifest): string {
  const file = path.join(folder, MANIFEST);
  const name = path
    .basename(path.resolve(folder))
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-|-$/g, '');
  const own = existsSync(file) ? readManifest(file) : undefined;
  const manifest = own ?? { name: name || 'agents', ...template };
  // What `npm init` writes only fails.
  if (manifest.scripts?.test?.includes('no test specified')) delete manifest.scripts.test;
  const { version } = require('perdure/package.json') as { version: string };
  const wanted = { ...template, dependencies: { perdure: `^${version}`, ...template.dependencies } };
  const installed = { ...own?.dependencies, ...own?.devDependencies };
  manifest.scripts = { ...wanted.scripts, ...manifest.scripts };
  for (const section of ['dependencies', 'devDependencies'] as const) {
    const absent = Object.entries(wanted[section]!).filter(([dependency]) => !(dependency in installed));
    manifest[section] = { ...own?.[section], ...Object.fromEntries(absent) };
  }
  return `${JSON.stringify(manifest, null, 2)}\n`;
}
