import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { describeProviders } from '../../activities/providers';
import { BUILT_INS, resolveEndpoint } from '../../activities/providers/endpoints';
import { messageOf } from '../../agent/errors';
import { backendOf } from '../../client/app';
import type { ClientOptions } from '../../client/backend';
import { resolveSettings, type Settings } from '../../config/settings';
import { locateTemporalCli, serverStatus } from '../../server';
import { openStore } from '../../store';
import { withClient } from '../app';
import { EXIT } from '../exit';
import { type Cell, printTable } from '../format';
import type { LoadedModule } from '../module';
import { JSON_OPTION, printJson } from '../output';
import { loadIfGiven } from '../session';
import { workersOf } from '../workers';

type Finding = [status: 'ok' | 'warning' | 'failed', detail: string];

const MARKS: Record<Finding[0], Cell> = { ok: ['green', '✓'], warning: ['yellow', '!'], failed: ['red', '✗'] };
const NO_WORKER = '`perdure run` brings its own, and `perdure worker <module>` starts one.';

export function define(command: Command): void {
  command.option(...JSON_OPTION).action(doctor);
}

async function doctor(file: string | undefined, flags: { json?: boolean }): Promise<void> {
  const findings: { check: string; status: Finding[0]; detail: string }[] = [];
  const examine = async (check: string, look: () => Finding | Promise<Finding>): Promise<boolean> => {
    const [status, detail] = await Promise.resolve()
      .then(look)
      .catch((error: unknown): Finding => ['failed', messageOf(error)]);
    findings.push({ check, status, detail });
    return status !== 'failed';
  };

  const loaded = await loadIfGiven(file);
  const options = loaded?.options;
  await examine('Node', node);
  if (loaded) await examine('Module', () => ['ok', loaded.registry.names.join(', ')]);
  if (await examine('Settings', () => summarise(resolveSettings(options)))) {
    const settings = resolveSettings(options);
    const found = await examine('Temporal', () => (settings.address ? outside(options) : embedded(settings)));
    if (found) await examine('Workers', () => workers(settings, options));
    await examine('Store', () => store(settings));
  }
  if (!loaded) await examine('Providers', keys);
  else for (const name of providersOf(loaded)) await examine(`Provider ${name}`, () => provider(name, loaded));

  if (flags.json) printJson(findings);
  else printTable(findings.map(({ check, status, detail }) => [MARKS[status], check, detail]));
  if (findings.some(({ status }) => status === 'failed')) process.exitCode = EXIT.failed;
}

function node(): Finding {
  const { engines } = require('perdure/package.json') as { engines: { node: string } };
  const { node: version } = process.versions;
  const old = version.localeCompare(engines.node.replace('>=', ''), 'en', { numeric: true }) < 0;
  return old ? ['failed', `${version}, and Perdure needs ${engines.node}`] : ['ok', version];
}

function summarise({ namespace, taskQueue, encryptionKeys }: Settings): Finding {
  return [
    'ok',
    `namespace ${namespace}, task queue ${taskQueue}, encryption ${encryptionKeys.length > 0 ? 'on' : 'off'}`,
  ];
}

async function embedded({ home }: Settings): Promise<Finding> {
  const program = locateTemporalCli();
  if (!program) return ['warning', 'The Temporal CLI is not installed. The first run installs it.'];
  const version = execFileSync(program, ['--version'], { encoding: 'utf8', timeout: 10_000 }).trim();
  const { address } = await serverStatus(home);
  return ['ok', `embedded, ${address ? `up at ${address}` : 'starts when needed'}; ${version} at ${program}`];
}

function outside(options: ClientOptions | undefined): Promise<Finding> {
  return withClient(async (app) => {
    const backend = backendOf(app);
    const { address, namespace } = app.temporal;
    const service = backend.client.workflowService;
    await backend.call(() => service.describeNamespace({ namespace }), { subject: `namespace "${namespace}"` });
    const { serverVersion } = await backend.call(() => service.getSystemInfo({}));
    return ['ok', `server ${serverVersion} at ${address}`];
  }, options);
}

async function workers({ address, home }: Settings, options: ClientOptions | undefined): Promise<Finding> {
  const found = address || (await serverStatus(home)).running ? await withClient(workersOf, options) : [];
  return found.length > 0 ? ['ok', found.join(', ')] : ['warning', `None on the task queue. ${NO_WORKER}`];
}

async function store({ store: url, address, home }: Settings): Promise<Finding> {
  if (!url) return ['warning', 'None, so values and runs are held to the limits of Temporal. Set PERDURE_STORE.'];
  // The embedded server makes its home private, but only if it finds it empty.
  if (!address && !existsSync(home) && url === resolveSettings({ home }, {}).store)
    return ['ok', `${url}, made on first use`];
  const opened = await openStore(url);
  try {
    const hash = await opened.put(randomBytes(32));
    await opened.get(hash);
    // A worker never deletes, so its credentials need not allow it.
    await opened.delete(hash).catch(() => undefined);
    return ['ok', `${opened.url} can be written and read`];
  } finally {
    opened.close();
  }
}

function keys(): Finding {
  const keyed = describeProviders().filter(({ name }) => BUILT_INS.get(name)?.needsKey);
  const set = keyed.filter(({ configured }) => configured);
  const names = (set.length > 0 ? set : keyed).map(({ keyVariable }) => keyVariable).join(', ');
  return set.length > 0 ? ['ok', `set: ${names}`] : ['warning', `None of these is set: ${names}`];
}

function providersOf({ registry }: LoadedModule): Set<string> {
  const models = registry.definitions.flatMap((used) =>
    used.kind === 'agent' ? [...used.models, used.goal?.judge] : [],
  );
  return new Set(models.flatMap((model) => (typeof model === 'string' ? model.split(':', 1) : [])));
}

function provider(name: string, { options }: LoadedModule): Finding {
  const given = options.providers?.[name];
  if (typeof given === 'function') return ['ok', 'given by the module'];
  if (!given && !BUILT_INS.has(name)) return ['failed', 'There is no such provider. Declare it in config.providers.'];
  return ['ok', resolveEndpoint(name, given ?? {}, process.env).apiKey ? 'its key is set' : 'needs no key'];
}
