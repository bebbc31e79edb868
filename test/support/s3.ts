import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { freePort } from '../../src/server/ports';
import { ensureProgram } from './programs';

/** Starts seaweedfs on loopback with one bucket, and points this process's AWS variables at it. */
export async function startS3(root: string, bucket: string) {
  const weed = await ensureProgram('weed', 'seaweedfs');
  const ports = new Set<number>();
  while (ports.size < 8) ports.add(await freePort());
  const names = ['s3', 'master', 'volume', 'filer'].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const credentials = { AWS_ACCESS_KEY_ID: 'test-key', AWS_SECRET_ACCESS_KEY: 'test-secret' };
  const seaweed = spawn(
    weed,
    [
      ...'server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3.port.iceberg=0'.split(' '),
      ...'-master.peers=none -master.volumeSizeLimitMB=64 -volume.max=20 -volume.minFreeSpace=0'.split(' '),
      `-dir=${root}`,
      `-filer.localSocket=${root}/filer.sock`,
      `-s3.localSocket=${root}/s3.sock`,
      ...[...ports].map((port, index) => `-${names[index]}=${port}`),
    ],
    { cwd: root, env: credentials, stdio: 'ignore' },
  );
  Object.assign(process.env, credentials, {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${[...ports][0]}`,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: join(root, 'none'),
    AWS_SHARED_CREDENTIALS_FILE: join(root, 'none'),
  });
  const client = new S3Client({ region: 'us-east-1', forcePathStyle: true });
  const stop = async () => {
    client.destroy();
    if (seaweed.kill('SIGKILL')) await once(seaweed, 'exit');
  };
  for (let tries = 0; ; tries++) {
    try {
      await client.send(new CreateBucketCommand({ Bucket: bucket }));
      return { client, stop };
    } catch (error) {
      if (tries > 200 || seaweed.exitCode !== null) return stop().then(() => Promise.reject(error));
      await sleep(200);
    }
  }
}
