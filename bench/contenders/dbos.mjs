import { DBOS } from '@dbos-inc/dbos-sdk';
import { loop } from './plain.mjs';

export async function start({ databaseUrl }) {
  const step = (name, action) => DBOS.runStep(action, { name });
  const researcher = DBOS.registerWorkflow((prompt) => loop(prompt, step), { name: 'researcher' });
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl: databaseUrl, runAdminServer: false });
  await DBOS.launch();
  return {
    run: (prompt, id) => DBOS.withNextWorkflowID(id, () => researcher(prompt)),
    close: () => DBOS.shutdown(),
  };
}
