import type { ScheduleHandle, ScheduleOptions as TemporalSchedule } from '@temporalio/client';
import formatDuration from 'ms';
import { isDefinition } from '../agent/definition';
import { milliseconds } from '../agent/duration';
import { isPerdureError, messageOf, PerdureError } from '../agent/errors';
import { checkInput } from '../agent/validation';
import type { Backend } from './backend';
import { ifFound } from './describe';
import { checkId } from './handle';
import { argumentsOf, prepare } from './start';
import type { ScheduleOptions, Schedules, ScheduleSummary } from './types';

const OVERLAP = { skip: 'SKIP', buffer: 'BUFFER_ONE', allow: 'ALLOW_ALL' } as const;
/** Temporal compiles a cron line away, so the words that it was given in are kept in the memo of its action. */
const WHEN = 'perdure.schedule';

export function createSchedules(backend: Backend): Schedules {
  const { client, settings } = backend;
  const on = <T>(id: string, request: (handle: ScheduleHandle) => Promise<T>): Promise<T> =>
    backend.call(() => request(client.schedule.getHandle(checkId(id, "A schedule's id"))), {
      subject: `schedule "${id}"`,
    });

  const find = async (id: string): Promise<ScheduleSummary | undefined> => {
    const { action, state, info } = await on(id, (handle) => handle.describe());
    const when = action.memo?.[WHEN];
    if (typeof when !== 'string' || action.taskQueue !== settings.taskQueue) return undefined;
    const nextAt = state.paused ? null : (info.nextActionTimes[0]?.toISOString() ?? null);
    return {
      id,
      name: action.workflowType,
      when,
      paused: state.paused,
      nextAt,
      recentRuns: info.recentActions.map((recent) => recent.action.workflow.workflowId),
    };
  };
  const get = async (id: string): Promise<ScheduleSummary> => {
    const found = await find(id);
    if (!found)
      throw new PerdureError('not_found', `The schedule "${id}" does not start a Perdure run on this task queue.`);
    return found;
  };

  /** The namespace may hold other programs' schedules. */
  const onOwn = (id: string, request: (handle: ScheduleHandle) => Promise<void>): Promise<void> =>
    get(id).then(() => on(id, request));

  return {
    async create(options) {
      const schedule = await scheduleOf(backend, options);
      const { scheduleId: id, spec, action, policies } = schedule;
      try {
        const exists = await on(id, (handle) => handle.describe()).catch(ifFound);
        if (exists) await onOwn(id, (handle) => handle.update(({ state }) => ({ spec, action, policies, state })));
        else await backend.call(() => client.schedule.create(schedule));
      } catch (error) {
        if (isPerdureError(error)) throw error;
        throw new PerdureError(
          'invalid_input',
          `The schedule "${id}" was refused: ${messageOf((error as Error).cause ?? error)}`,
          { cause: error },
        );
      }
      const made = await get(id);
      if (!made.paused && made.nextAt === null) backend.warn(`The schedule "${id}" will never fire: ${made.when}.`);
      return made;
    },
    get,
    async list() {
      const ids = await backend.call(async () => {
        const all: string[] = [];
        for await (const { scheduleId } of client.schedule.list()) all.push(scheduleId);
        return all;
      });
      // Another queue's schedule may be under another key, so the queue is read before anything is decrypted.
      const findOwn = async (scheduleId: string): Promise<ScheduleSummary | undefined> => {
        const { schedule } = await backend.call(() =>
          client.workflowService.describeSchedule({ namespace: settings.namespace, scheduleId }),
        );
        return schedule?.action?.startWorkflow?.taskQueue?.name === settings.taskQueue ? find(scheduleId) : undefined;
      };
      return (await Promise.all(ids.sort().map((id) => findOwn(id).catch(ifFound)))).filter(
        (found) => found !== undefined,
      );
    },
    pause: (id) => onOwn(id, (handle) => handle.pause()),
    resume: (id) => onOwn(id, (handle) => handle.unpause()),
    trigger: (id) => onOwn(id, (handle) => handle.trigger('ALLOW_ALL')),
    delete: (id) => onOwn(id, (handle) => handle.delete()),
  };
}

/** The lines that mean to Temporal what `cron` means in a crontab. */
function cronLines(cron: string): string[] {
  const fields = String(cron).trim().split(/\s+/);
  if (fields[0]!.startsWith('@')) return [cron];
  // Temporal reads a sixth field as the year, where other programs put the seconds first.
  if (fields.length !== 5) {
    const message = `cron takes five fields (minute, hour, day, month, weekday), and "${cron}" has ${fields.length}. For seconds, use every.`;
    throw new PerdureError('invalid_input', message);
  }
  // A crontab fires when the day or the weekday matches, and Temporal only when both do.
  const either = [2, 4].every((at) => !/^[*?]/.test(fields[at]!));
  return either ? [2, 4].map((at) => fields.with(at, '*').join(' ')) : [cron];
}

async function scheduleOf(backend: Backend, options: ScheduleOptions): Promise<TemporalSchedule> {
  const { id, target, input, cron, every, timeZone, overlap = 'skip', ...runOptions } = options;
  if ((cron === undefined) === (every === undefined))
    throw new PerdureError('invalid_input', 'A schedule needs either cron or every.');
  if (!Object.hasOwn(OVERLAP, overlap))
    throw new PerdureError('invalid_input', "overlap must be 'skip', 'buffer' or 'allow'.");
  const interval = every === undefined ? undefined : milliseconds(every, 'every', 'invalid_input');
  // Otherwise every firing would fail, long after anyone was looking.
  if (isDefinition(target)) await checkInput(target, input);
  const prepared = await prepare(backend, target, input, runOptions);
  if (prepared.refusal) throw new PerdureError(prepared.refusal.code, prepared.refusal.message);
  // Each run gets the version that is deployed by then.
  delete prepared.options.version;
  const when =
    interval === undefined
      ? `${cron} (${timeZone ?? 'UTC'})`
      : `every ${typeof every === 'string' ? every : formatDuration(interval)}`;
  return {
    scheduleId: checkId(id, "A schedule's id"),
    spec: {
      ...(interval === undefined ? { cronExpressions: cronLines(cron!) } : { intervals: [{ every: interval }] }),
      timezone: timeZone,
    },
    // Temporal makes up for every firing that it missed while it was down, and only an overlap policy thins them out.
    policies: { overlap: OVERLAP[overlap], catchupWindow: overlap === 'allow' ? '1m' : '365d' },
    action: {
      type: 'startWorkflow',
      workflowType: prepared.name,
      workflowId: id,
      taskQueue: backend.settings.taskQueue,
      args: argumentsOf(prepared),
      memo: { ...prepared.memo, [WHEN]: when },
    },
  };
}
