const { mkdtempSync } = require('node:fs');
const { tmpdir } = require('node:os');
const path = require('node:path');

// One real Temporal server for the whole run. Each app takes a task queue of its own.
module.exports = async () => {
  const { acquireServer } = require('../../dist/src/server');
  const home = mkdtempSync(path.join(tmpdir(), 'perdure-test-'));
  globalThis.sharedServer = await acquireServer({ home, onProgress: console.error });
  process.env.TEST_HOME = home;
  process.env.TEST_TEMPORAL_ADDRESS = globalThis.sharedServer.address;
};
