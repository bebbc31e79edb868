import { scriptedModel, type TestApp, testApp } from 'perdure/testing';
import { payments, support } from '../src/support';

let app: TestApp;
beforeEach(async () => {
  payments.clear();
  const model = scriptedModel([{ toolCalls: [{ name: 'refund', input: { orderId: '7' } }] }, 'Order 7 is refunded.']);
  app = await testApp({ definitions: [support], model });
});
afterEach(() => app.close());

test('the agent refunds an order', async () => {
  const result = await app.run(support, 'Refund order 7');

  expect(result).toSucceed();
  expect(result).toHaveCalledTool('refund', { orderId: '7' });
});

test('a worker that dies just after the refund does not make it pay twice', async () => {
  const crashed = app.crash({ when: 'after', tool: 'refund' });

  const result = await app.run(support, 'Refund order 7');

  await crashed;
  expect(result).toSucceed();
  expect([...payments.values()]).toEqual(['7']);
});
