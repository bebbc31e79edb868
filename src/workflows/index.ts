import { workflowInfo } from '@temporalio/workflow';
import { type Start, THREAD_TYPE, type ThreadState, type WireOptions } from '../agent/protocol';
import { execute } from './execute';
import { thread } from './thread';

/** Temporal gives every workflow type that has no export of its own to the default one. */
export default function perdure(input: unknown, options?: WireOptions, start?: Start): Promise<unknown> {
  return workflowInfo().workflowType === THREAD_TYPE ? thread(input as ThreadState) : execute(input, options, start);
}
