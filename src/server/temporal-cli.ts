import { execFile } from 'node:child_process';
import { createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import which from 'which';
import { messageOf, PerdureError } from '../agent/errors';
import type { OnProgress } from './lock';
import { condaInstaller, type Environment, INSTALL_TIMEOUT_MS, installProgram, locateProgram } from './programs';

export interface FindOptions {
  /** Told about an install, which can take a minute. Default: silence. */
  onProgress?: OnProgress;
  /** Default: `process.env`. */
  env?: Environment;
  /** The service that says where a release's archive is. Default: `https://temporal.download`. */
  downloadUrl?: string;
}

const CLI = { binary: 'temporal', condaPackage: 'temporalio-cli' };
const DOWNLOAD_VERSION = 'v1.7.0';

/** The Temporal CLI at `TEMPORAL_CLI_PATH`, on PATH or in the cache. Installs nothing. */
export function locateTemporalCli(env: Environment = process.env): string | undefined {
  const given = env.TEMPORAL_CLI_PATH?.trim();
  if (!given) return locateProgram(CLI, env);
  const path = which.sync(resolve(given), { nothrow: true });
  if (path) return path;
  throw new PerdureError('invalid_config', `TEMPORAL_CLI_PATH is ${given}, which is not an executable file.`);
}

/** Like `locateTemporalCli`, but installs a missing CLI into the cache: from conda-forge, or else from Temporal. */
export async function findTemporalCli(options: FindOptions = {}): Promise<string> {
  const { env = process.env, onProgress, downloadUrl = 'https://temporal.download' } = options;
  const found = locateTemporalCli(env);
  if (found) return found;
  const sources = {
    'conda-forge': condaInstaller(CLI, env, onProgress),
    [downloadUrl]: (prefix: string) => download(downloadUrl, prefix, onProgress),
  };
  const failures: string[] = [];
  for (const [source, install] of Object.entries(sources)) {
    try {
      return await installProgram(CLI, env, install, onProgress);
    } catch (error) {
      failures.push(`\n- ${source}: ${messageOf((error as Error).cause ?? error).trim()}`);
    }
  }
  throw new PerdureError(
    'invalid_config',
    'The embedded server needs the Temporal CLI, which could not be installed. Put it on PATH ' +
      `(https://docs.temporal.io/cli), or set TEMPORAL_CLI_PATH or TEMPORAL_ADDRESS.${failures.join('')}`,
  );
}

async function download(service: string, prefix: string, onProgress?: OnProgress): Promise<void> {
  onProgress?.(`Downloading the Temporal CLI from ${service} (first use only)`);
  const query = new URLSearchParams({
    arch: process.arch === 'x64' ? 'amd64' : process.arch,
    platform: process.platform === 'win32' ? 'windows' : process.platform,
    format: 'tar.gz',
  });
  const release = await get(`${service}/cli/${DOWNLOAD_VERSION}?${query.toString()}`, 30_000);
  const { archiveUrl, fileToExtract } = (await release.json()) as { archiveUrl: string; fileToExtract: string };
  const response = await get(archiveUrl, INSTALL_TIMEOUT_MS);
  const archive = join(prefix, 'archive.tar.gz');
  await mkdir(prefix, { recursive: true });
  await pipeline(reportProgress(response, onProgress), createWriteStream(archive));
  await promisify(execFile)('tar', ['-xzf', archive, '-C', prefix, '--', fileToExtract]);
  await rm(archive);
}

async function get(url: string, timeout: number): Promise<Response> {
  const response = await fetch(url, { signal: AbortSignal.timeout(timeout) });
  if (!response.ok) throw new PerdureError('unreachable', `${url} answered ${response.status}.`);
  return response;
}

async function* reportProgress(response: Response, onProgress?: OnProgress): AsyncIterable<Uint8Array> {
  const total = Number(response.headers.get('content-length'));
  let received = 0;
  let reported = 0;
  for await (const chunk of response.body ?? []) {
    yield chunk;
    received += chunk.length;
    const percent = total && Math.floor((received / total) * 5) * 20;
    if (percent > reported) onProgress?.(`Downloaded ${percent}% of the Temporal CLI`);
    reported = percent;
  }
}
