import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection } from '@temporalio/client';
import Long from 'long';
import { PerdureError } from '../agent/errors';
import { NAMESPACE_REFRESH_MS } from './tuning';
import { OWNER_ATTRIBUTE, STATUS_ATTRIBUTE } from '../agent/protocol';

const KEYWORD = 2;
const INVALID_ARGUMENT = 3;
const NOT_FOUND = 5;
const YEAR_SECONDS = 365 * 24 * 60 * 60;
const CALL_TIMEOUT_MS = 10_000;

/** Makes sure that the namespace exists, with Perdure's search attributes and the retention (in milliseconds). */
export async function prepareNamespace(address: string, namespace: string, retention?: number): Promise<void> {
  const { Connection } = await import('@temporalio/client');
  // No interceptors: the caller retries, and sooner than the client's own backoff would.
  const connection = Connection.lazy({ address, interceptors: [], channelArgs: { 'grpc.enable_http_proxy': 0 } });
  try {
    await connection.withDeadline(Date.now() + CALL_TIMEOUT_MS, () => configure(connection, namespace, retention));
  } catch (cause) {
    const { code, details } = cause as { code?: number; details?: string };
    if (code !== INVALID_ARGUMENT) throw cause;
    throw new PerdureError('invalid_config', `Temporal refused the namespace ${namespace}: ${details}`, { cause });
  } finally {
    await connection.close();
  }
}

async function configure(connection: Connection, namespace: string, retention?: number): Promise<void> {
  const { workflowService, operatorService } = connection;
  const ttl = { seconds: Long.fromNumber(retention ? Math.round(retention / 1000) : YEAR_SECONDS) };
  const current = await workflowService.describeNamespace({ namespace }).catch(async (error: { code?: number }) => {
    if (error.code !== NOT_FOUND) throw error;
    await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: ttl });
    return undefined;
  });

  // The attributes are added last, so their presence shows that the retention is no longer Temporal's default of a day.
  const prepared = Object.values(current?.config?.customSearchAttributeAliases ?? {}).includes(STATUS_ATTRIBUTE);
  if (prepared && (!retention || ttl.seconds.equals(current?.config?.workflowExecutionRetentionTtl?.seconds ?? 0)))
    return;
  await workflowService.updateNamespace({ namespace, config: { workflowExecutionRetentionTtl: ttl } });
  if (!prepared)
    await operatorService.addSearchAttributes({
      namespace,
      searchAttributes: { [STATUS_ATTRIBUTE]: KEYWORD, [OWNER_ATTRIBUTE]: KEYWORD },
    });

  // A run's deletion is scheduled as it closes, from a cached retention that no call can show.
  await sleep(NAMESPACE_REFRESH_MS * 1.5);
  for (;;) {
    try {
      await workflowService.countWorkflowExecutions({
        namespace,
        query: `${STATUS_ATTRIBUTE} = '' AND ${OWNER_ATTRIBUTE} = ''`,
      });
      return;
    } catch (error) {
      // A busy server has yet to see the attribute. The connection's deadline ends this loop.
      if ((error as { code?: number }).code !== INVALID_ARGUMENT) throw error;
      await sleep(NAMESPACE_REFRESH_MS);
    }
  }
}
