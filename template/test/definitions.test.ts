import { scriptedModel, type TestApp, testApp } from 'perdure/testing';
import { refund, support } from '../src/definitions';

let app: TestApp;
afterEach(() => app?.close());

test('support looks an order up before it answers', async () => {
  const model = scriptedModel([{ toolCalls: [{ name: 'look_up_order', input: { orderId: '7' } }] }, 'It is lost.']);
  app = await testApp({ definitions: [support], model });

  const result = await app.run(support, 'Where is order 7?');

  expect(result).toSucceed();
  expect(result).toHaveCalledTool('look_up_order', { orderId: '7' });
});

test('a large refund that nobody reviews in three days is not paid', async () => {
  app = await testApp({ definitions: [refund], model: scriptedModel(['We cannot refund it.']) });

  const run = await app.start(refund, { orderId: '8' });
  await app.advance('3d');

  expect((await run.result()).output).toEqual({ paid: 0, letter: 'We cannot refund it.' });
});
