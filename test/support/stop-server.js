const { rmSync } = require('node:fs');

module.exports = async () => {
  await globalThis.sharedServer.release();
  rmSync(process.env.TEST_HOME, { recursive: true, force: true });
};
