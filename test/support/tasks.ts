import { Connection } from '@temporalio/client';
import type { App } from 'perdure';

/** Takes the next activity task from the app's queue, does nothing with it, and gives its type. */
export async function dropTask({ temporal: { address, namespace, taskQueue } }: App) {
  const connection = await Connection.connect({ address });
  const poll = () => connection.workflowService.pollActivityTaskQueue({ namespace, taskQueue: { name: taskQueue } });
  const task = await connection.withDeadline(Date.now() + 60_000, poll).finally(() => connection.close());
  return task.activityType?.name;
}
