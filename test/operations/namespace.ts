import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import Long from 'long';
import { eventually } from '../support/harness';

/** A namespace on the shared server, as an administrator would make it: without Perdure's search attribute. */
export async function freshNamespace() {
  const connection = await Connection.connect({ address: process.env.TEST_TEMPORAL_ADDRESS });
  const namespace = `test-${randomUUID()}`;
  const workflowExecutionRetentionPeriod = { seconds: Long.fromNumber(86_400) };
  await connection.workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod });
  await eventually(() => new Client({ connection, namespace }).workflow.count().catch(() => undefined));
  await connection.close();
  return namespace;
}
