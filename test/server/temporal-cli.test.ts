import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findTemporalCli } from '../../src/server';

let root: string;
let archive: Buffer;
let requests: string[];
let downloadUrl: string;
let env: Record<string, string>;

const service = createServer((request, response) => {
  requests.push(request.url!);
  if (request.url === '/archive') response.end(archive);
  else response.end(JSON.stringify({ archiveUrl: `${downloadUrl}/archive`, fileToExtract: 'temporal' }));
});

function script(name: string, body = '') {
  fs.writeFileSync(join(root, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  return join(root, name);
}

const find = (extra = {}, onProgress = jest.fn()) =>
  findTemporalCli({ env: { ...env, ...extra }, downloadUrl, onProgress });

beforeAll(async () => {
  await once(service.listen(0, '127.0.0.1'), 'listening');
  downloadUrl = `http://127.0.0.1:${(service.address() as AddressInfo).port}`;
});
afterAll(() => void service.close());
beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), 'perdure-cli-'));
  fs.mkdirSync(join(root, 'bin'));
  script('temporal', 'echo downloaded');
  archive = execFileSync('tar', ['-czf', '-', '-C', root, 'temporal']);
  requests = [];
  env = { PATH: join(root, 'bin'), XDG_CACHE_HOME: join(root, 'cache') };
});
afterEach(() => fs.rmSync(root, { recursive: true }));

test('TEMPORAL_CLI_PATH wins over PATH, and PATH over the cache', async () => {
  await find();
  const onPath = script('bin/temporal');
  expect(await find()).toBe(onPath);
  expect(await find({ TEMPORAL_CLI_PATH: script('chosen') })).toBe(join(root, 'chosen'));
});

test('a wrong TEMPORAL_CLI_PATH is an error, not a download', async () => {
  await expect(find({ TEMPORAL_CLI_PATH: root })).rejects.toThrow('TEMPORAL_CLI_PATH');
  expect(requests).toEqual([]);
});

test('concurrent first uses download once, with progress', async () => {
  const onProgress = jest.fn();
  const paths = await Promise.all([1, 2, 3].map(() => find({}, onProgress)));
  expect(paths.map((path) => execFileSync(path).toString())).toEqual(Array(3).fill('downloaded\n'));
  expect(requests).toEqual([expect.stringMatching(/^\/cli\/v[\d.]+\?arch=/), '/archive']);
  expect(onProgress).toHaveBeenCalledWith('Downloaded 100% of the Temporal CLI');
});

test('a conda client is preferred to the download, and is held to conda-forge', async () => {
  script('bin/conda', `echo "$@" >> ${root}/calls; mkdir -p "$5/bin"; cp ${root}/temporal "$5/bin"`);
  await Promise.all([find(), find()]);
  expect(fs.readFileSync(join(root, 'calls'), 'utf8')).toMatch(
    /^.* --override-channels -c conda-forge temporalio-cli\n$/,
  );
  expect(requests).toEqual([]);
});

test('when every source fails the error gives each reason, and the half install is not used later', async () => {
  script('bin/mamba', 'mkdir -p "$5/bin"; cp "$0" "$5/bin/temporal"; echo no such package >&2; exit 1');
  const whole = archive;
  archive = whole.subarray(0, 40);
  await expect(find()).rejects.toThrow(/TEMPORAL_CLI_PATH[^]*no such package[^]*tar/);
  archive = whole;
  expect(execFileSync(await find()).toString()).toBe('downloaded\n');
});
