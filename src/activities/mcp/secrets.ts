import { unescape } from 'node:querystring';
import type { McpServer } from '../../agent/mcp';
import { withoutUndefined } from './link';

/** Hiding a value such as `1` would garble a message and protect nothing. */
const SHORTEST_SECRET = 4;
/** Some hosts put the key in the path. */
const SHORTEST_PATH_SECRET = 20;

/** The user name and password of a URL, as the token of basic authentication. */
export function basicToken({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64');
}

/** `text` without the server's header values, environment values and URL credentials, which servers like to echo. */
export function hideSecrets(server: McpServer, text: string): string {
  const secrets = Object.values(withoutUndefined(server.env));
  for (const value of Object.values(withoutUndefined(server.headers))) {
    secrets.push(value, value.trim().replace(/^\S+\s+/, ''));
  }
  if (server.url !== undefined) {
    const url = new URL(server.url);
    const encoded = [
      url.username,
      url.password,
      ...url.search.split('&').map((pair) => pair.slice(pair.indexOf('=') + 1)),
      ...url.pathname.split('/').filter((segment) => segment.length >= SHORTEST_PATH_SECRET),
    ];
    secrets.push(...encoded, ...encoded.map((part) => unescape(part)), basicToken(url) ?? '');
  }
  return secrets
    .flatMap((secret) => [secret.trim(), JSON.stringify(secret).slice(1, -1)])
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .sort((first, second) => second.length - first.length)
    .reduce((rest, secret) => rest.replaceAll(secret, '[hidden]'), text);
}
