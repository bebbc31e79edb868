import { posix } from 'node:path';
import { PerdureError } from '../agent/errors';
import { type Backend, LAYOUT } from './backend';

/** Blobs as objects, at `<prefix>/v1/<hash>`. Credentials, region and endpoint come from the standard AWS settings. */
export async function s3Backend(url: URL): Promise<Backend> {
  const sdk = await import('@aws-sdk/client-s3').catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== 'MODULE_NOT_FOUND') throw cause;
    throw new PerdureError('invalid_config', 'An s3:// store needs the AWS SDK: npm install @aws-sdk/client-s3', {
      cause,
    });
  });
  const Bucket = url.hostname;
  const Prefix = posix.join('/', decodeURIComponent(url.pathname), LAYOUT, '/').slice(1);
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_REGION } = process.env;
  const client = new sdk.S3Client({
    // The SDK waits for ever by default.
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    // Other vendors' servers seldom have a host name per bucket, a region or Amazon's newer checksums.
    ...((AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL) && {
      forcePathStyle: true,
      region: AWS_REGION || 'us-east-1',
      requestChecksumCalculation: 'WHEN_REQUIRED',
    }),
  });

  return {
    async write(hash, bytes) {
      await client.send(new sdk.PutObjectCommand({ Bucket, Key: Prefix + hash, Body: bytes }));
    },
    async read(hash) {
      try {
        const { Body } = await client.send(new sdk.GetObjectCommand({ Bucket, Key: Prefix + hash }));
        return await Body?.transformToByteArray();
      } catch (error) {
        if (error instanceof sdk.NoSuchKey) return undefined;
        throw error;
      }
    },
    async *list() {
      for await (const page of sdk.paginateListObjectsV2({ client }, { Bucket, Prefix }))
        for (const { Key = '', Size = 0, LastModified = new Date() } of page.Contents ?? [])
          yield { hash: Key.slice(Prefix.length), bytes: Size, writtenAt: LastModified };
    },
    async writtenAt(hash) {
      try {
        return (await client.send(new sdk.HeadObjectCommand({ Bucket, Key: Prefix + hash }))).LastModified;
      } catch (error) {
        if (error instanceof sdk.NotFound) return undefined;
        throw error;
      }
    },
    async delete(hash) {
      await client.send(new sdk.DeleteObjectCommand({ Bucket, Key: Prefix + hash }));
    },
    close: () => client.destroy(),
  };
}
