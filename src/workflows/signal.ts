import { getExternalWorkflowHandle, TemporalFailure } from '@temporalio/workflow';

/** Whether a command to another workflow reached it. It did not if that workflow is closed. */
export function reached(command: Promise<unknown>): Promise<boolean> {
  return command.then(
    () => true,
    (error: unknown) => {
      if (error instanceof TemporalFailure) return false;
      throw error;
    },
  );
}

export function tell(workflowId: string, signal: string, ...args: unknown[]): Promise<boolean> {
  return reached(getExternalWorkflowHandle(workflowId).signal(signal, ...args));
}

/** How long to wait before checking again that another workflow is alive. */
export function probeDelayMs(probes: number): number {
  return Math.min(5000 * 2 ** probes, 3_600_000);
}
