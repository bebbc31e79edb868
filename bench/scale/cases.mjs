import { help, start } from './command.mjs';
import { approvals, concurrent, workers } from './crowds.mjs';
import { loop, map, thread, turns } from './lengths.mjs';
import { deltas, http, streams } from './streams.mjs';
import { replays, scripted } from './testing.mjs';

/** A case checks its results, and gives rows of a label, a value and perhaps the most that the value may be. */
export const CASES = {
  help,
  start,
  scripted,
  replays,
  deltas,
  http,
  streams,
  workers,
  concurrent,
  approvals,
  map,
  loop,
  thread,
  turns,
};
