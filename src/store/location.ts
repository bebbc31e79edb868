import { pathToFileURL } from 'node:url';
import { PerdureError } from '../agent/errors';

/** A store's location as a URL; a plain path becomes a `file:` URL. Errors leave out the value, which may hold a secret. */
export function parseStoreUrl(value: string, source = 'The store'): URL {
  // A scheme has two letters or more here, so that a Windows drive is a path.
  if (value && !/^[a-z][a-z\d+.-]+:/i.test(value)) return pathToFileURL(value);
  const url = URL.canParse(value) ? new URL(value) : undefined;
  const isFile = url?.protocol === 'file:' && /^file:\/\/(localhost)?\//i.test(value);
  const isBucket = url?.protocol === 's3:' && url.hostname !== '';
  if ((isFile || isBucket) && !(url.username || url.password || url.port || url.search || url.hash)) return url;
  throw new PerdureError(
    'invalid_config',
    `${source} must be a path, file:///absolute/path or s3://bucket/prefix, with no credentials, port or query.`,
  );
}
