// A Perdure worker in a process of its own, whose memory is therefore its own.
import { careful, looped, mapped, reader, researcher } from '../harness/definitions.mjs';
import { givenOptions, serve } from '../harness/processes.mjs';
import { load } from '../harness/project.mjs';
import { executionsSoFar } from '../harness/workload.mjs';

const definitions = [researcher, reader, careful, mapped, looped];
const app = await load('perdure').launch({ definitions, ...givenOptions() });

serve({
  run: ({ name, input, id }) => app.run(name, input, { id }),
  usage: () => ({
    mb: process.memoryUsage.rss() / 2 ** 20,
    peakMb: process.resourceUsage().maxRSS / 1024,
    executions: executionsSoFar(),
  }),
  async listen() {
    const { createHandler, listen } = load('perdure/http');
    const handler = createHandler({ app, expose: definitions });
    const { url } = await listen(handler, { port: 0 });
    return { url: url + handler.basePath, token: handler.token };
  },
  close: () => app.close(),
});
