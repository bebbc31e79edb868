const MAIN = ['startup', 'light', 'single', 'heavy', 'history', 'actions'];

/** `rows` are those that a contender takes by default. `--full` and `--contenders` add the loads to everyone's. */
const peer = (module) => ({
  [module]: { role: 'peer', rows: [...MAIN, 'docs'], options: { module } },
  [`${module}-local`]: { role: 'variant', rows: ['light', 'single', 'actions'], options: { module, local: true } },
  [`${module}-external`]: { role: 'variant', rows: ['history'], options: { module, external: true } },
});

export const CONTENDERS = {
  'perdure-once': { role: 'perdure', rows: [...MAIN, 'docs'], options: { module: 'perdure', effect: 'once' } },
  'perdure-read': { role: 'perdure', rows: MAIN.slice(1), options: { module: 'perdure', effect: 'read' } },
  'perdure-claims': {
    role: 'variant',
    rows: ['light', 'single', 'actions'],
    options: { module: 'perdure', effect: 'once', worker: { maxConcurrentActivityTaskPolls: 10 } },
  },
  ...peer('openai-agents'),
  ...peer('ai-sdk'),
  dbos: { role: 'context', rows: ['light', 'single', 'heavy'], options: { module: 'dbos' } },
  plain: { role: 'context', rows: ['light', 'single', 'heavy'], options: { module: 'plain' } },
};
