import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { resolveSettings } from '../../src/config/settings';

const outside = { TEMPORAL_ADDRESS: 'temporal.example:7233' };

test('unset and empty variables give the embedded server with a file store', () => {
  const defaults = {
    namespace: 'default',
    taskQueue: 'perdure',
    home: resolve('.perdure'),
    store: pathToFileURL('.perdure/store').href,
    encryptionKeys: [],
  };
  expect(resolveSettings({}, {})).toEqual(defaults);
  const empty = { TEMPORAL_ADDRESS: '', PERDURE_HOME: ' ', PERDURE_ENCRYPTION_KEYS: '', PERDURE_RETENTION: '' };
  expect(resolveSettings({ taskQueue: '' }, empty)).toEqual(defaults);
});

test('an outside Temporal never gets a store on this disk by default', () => {
  expect(resolveSettings({}, outside).store).toBeUndefined();
  expect(resolveSettings({}, { ...outside, PERDURE_STORE: 's3://bucket/runs' }).store).toBe('s3://bucket/runs');
});

test('an option wins over its variable', () => {
  const key = 'ab'.repeat(32);
  const env = {
    PERDURE_TASK_QUEUE: 'a',
    PERDURE_STORE: 'b',
    PERDURE_RETENTION: '2h',
    PERDURE_ENCRYPTION_KEYS: `${key}, `,
  };
  expect(resolveSettings({}, env)).toMatchObject({ taskQueue: 'a', retention: 7_200_000, encryptionKeys: [key] });
  expect(resolveSettings({ taskQueue: 'c', store: false, retention: '1d', encryptionKeys: [] }, env)).toMatchObject({
    taskQueue: 'c',
    store: undefined,
    retention: 86_400_000,
    encryptionKeys: [],
  });
});

test('an API key turns TLS on, unless TLS is switched off or the server is embedded', () => {
  const key = { TEMPORAL_API_KEY: 'key' };
  expect(resolveSettings({}, { ...outside, ...key })).toMatchObject({ apiKey: 'key', tls: true });
  expect(resolveSettings({}, { ...outside, ...key, TEMPORAL_TLS: 'false' }).tls).toBe(false);
  expect(resolveSettings({}, key)).toMatchObject({ apiKey: undefined, tls: undefined });
});

test.each([
  ['TEMPORAL_ADDRESS', 'https://temporal.example'],
  ['TEMPORAL_ADDRESS', 'temporal.example:99999'],
  ['TEMPORAL_API_KEY', 'secret\nsecret'],
  ['TEMPORAL_TLS', 'maybe'],
  ['TEMPORAL_TLS_DISABLE_HOST_VERIFICATION', 'true'],
  ['TEMPORAL_TLS_CLIENT_CERT_PATH', 'no-such-file.pem'],
  ['TEMPORAL_TLS_CLIENT_KEY_DATA', 'secret'],
  ['TEMPORAL_TLS_CLIENT_KEY_DATA', '-----BEGIN secret with no certificate'],
  ['PERDURE_STORE', 'gs://bucket'],
  ['PERDURE_STORE', 's3://key:secret@bucket'],
  ['PERDURE_STORE', 'file://relative/path'],
  ['PERDURE_ENCRYPTION_KEYS', 'secret'],
  ['PERDURE_REDIS_URL', 'user:secret@host'],
  ['PERDURE_RETENTION', '30'],
  ['PERDURE_RETENTION', 'for ever'],
])('%s=%j is refused by name, with no secret in the message', (variable, value) => {
  const attempt = () => resolveSettings({}, { ...outside, [variable]: value });
  expect(attempt).toThrow(expect.objectContaining({ code: 'invalid_config' }));
  expect(attempt).toThrow(variable.replace('_DATA', ''));
  expect(attempt).not.toThrow('secret');
});
