import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { messageOf, PerdureError } from '../agent/errors';
import type { HttpFailure } from './errors';
import type { HandlerOptions, Identity } from './options';

/** Decides which requests get in, and as whom. */
export interface Gate<Caller> {
  token: string;
  /** Why the request's Host or Origin is refused, if it is. */
  misdirected(request: Request): HttpFailure | undefined;
  /** `caller` is undefined for the master token. */
  identify(request: Request): Promise<{ caller?: Caller } | HttpFailure>;
}

type GateOptions<Caller extends Identity> = Pick<
  HandlerOptions<Caller>,
  'token' | 'authorize' | 'allowedHosts' | 'allowedOrigins'
>;

const LOOPBACK = ['localhost', '127.0.0.1', '[::1]'];

export function createGate<Caller extends Identity>(
  { token: given, authorize, allowedHosts = [], allowedOrigins = [] }: GateOptions<Caller>,
  warn: (message: string) => void,
): Gate<Caller> {
  const token = given ?? (process.env.PERDURE_TOKEN?.trim() || randomBytes(32).toString('base64url'));
  if (!/^[!-~]+$/.test(token)) throw misconfigured('The token must be printable ASCII with no spaces, and not empty.');
  for (const host of allowedHosts) {
    if (host.includes('*') || URL.parse(`http://${host}`)?.hostname !== host.toLowerCase())
      throw misconfigured(`An allowed host is a name with no scheme or port, such as api.example.com, not "${host}".`);
  }
  for (const origin of allowedOrigins) {
    if (URL.parse(origin)?.origin !== origin)
      throw misconfigured(`An allowed origin has a scheme and no path, such as https://example.com, not "${origin}".`);
  }
  const hosts = new Set([...LOOPBACK, ...allowedHosts.map((host) => host.toLowerCase())]);
  // Digests are of one length, so the comparison gives away nothing of the token's.
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  const expected = digest(token);

  return {
    token,
    misdirected({ headers, url }) {
      const forbidden = (message: string): HttpFailure => ({ status: 403, code: 'forbidden', message });
      const host = (headers.get('host') ?? new URL(url).host).toLowerCase();
      if (!hosts.has(host.replace(/:\d+$/, '')))
        return forbidden('This Host is not allowed. Add it to allowedHosts, or pass --allowed-host.');
      const origin = headers.get('origin');
      if (origin === null || URL.parse(origin)?.host === host || allowedOrigins.includes(origin)) return undefined;
      return forbidden('This Origin is not allowed. Add it to allowedOrigins, or pass --allowed-origin.');
    },
    async identify(request) {
      const unauthorized = (message: string): HttpFailure => ({ status: 401, code: 'unauthorized', message });
      const bearer = /^Bearer +(\S+)$/i.exec(request.headers.get('authorization') ?? '')?.[1];
      if (!bearer) return unauthorized('Send a token in the header "Authorization: Bearer <token>".');
      if (timingSafeEqual(digest(bearer), expected)) return {};
      try {
        const caller = await authorize?.(bearer, request);
        if (typeof caller?.owner === 'string' && caller.owner !== '') return { caller };
        if (caller) warn('authorize must give { owner } with text that is not empty. The request was refused.');
      } catch (error) {
        warn(`authorize threw, so the request was refused: ${messageOf(error).replaceAll(bearer, '[token]')}`);
      }
      return unauthorized('The token is not valid.');
    },
  };
}

function misconfigured(message: string): PerdureError {
  return new PerdureError('invalid_config', message);
}
