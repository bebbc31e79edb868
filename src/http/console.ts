import { readFile } from 'node:fs/promises';
import path from 'node:path';

const ASSETS = new Map<string, [file: string, type: string]>([
  ['/', ['index.html', 'text/html']],
  ['/console.js', ['console.js', 'text/javascript']],
  ['/console.css', ['console.css', 'text/css']],
  ['/icon.svg', ['icon.svg', 'image/svg+xml']],
]);

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy allowed, the browser refuses to make markup of any string.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

const HEADERS = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-cache',
};

/** Serves the console's files. They hold no data, so they need no token. */
export async function serveConsole(request: Request): Promise<Response> {
  const asset = ASSETS.get(new URL(request.url).pathname);
  if (!asset || !['GET', 'HEAD'].includes(request.method)) return new Response('Not found', { status: 404 });
  const [file, type] = asset;
  const body = await readFile(path.join(require.resolve('perdure/package.json'), '../dist/console', file));
  return new Response(body, { headers: { ...HEADERS, 'content-type': `${type}; charset=utf-8` } });
}
