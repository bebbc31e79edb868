// A process that holds the embedded server in the given home and prints where it is.
// At the end of its input it releases the server, or with "forget" simply runs out of things to do.
const { acquireServer } = require('jiti').createJiti(__filename)('../../src/server');

const [home, mode] = process.argv.slice(2);
void acquireServer({ home }).then((server) => {
  process.on('SIGINT', () => console.log('"interrupted"'));
  process.stdin.resume().on('end', () => mode === 'forget' || void server.release());
  console.log(JSON.stringify(server));
});
