import { type ErrorCode, isPerdureError, messageOf } from '../agent/errors';
import { grpcCode } from '../client/backend';

export interface HttpFailure {
  status: number;
  code: ErrorCode | 'unauthorized' | 'forbidden';
  message: string;
}

export const CANNOT_DECIDE: HttpFailure = {
  status: 403,
  code: 'forbidden',
  message: 'This caller may not approve, reject, answer or signal. To let it, have authorize give canDecide: true.',
};

const STATUSES: Partial<Record<ErrorCode, number>> = {
  invalid_input: 400,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  unknown_definition: 503,
  unreachable: 503,
  no_worker: 503,
  store: 503,
};
const GRPC_INVALID_ARGUMENT = 3;

/** A fault of the server names addresses and paths, so its message goes to the log and not to the caller. */
export function httpFailureOf(error: unknown, warn: (message: string) => void): HttpFailure {
  if (grpcCode(error) === GRPC_INVALID_ARGUMENT) {
    return { status: 400, code: 'invalid_input', message: 'An id or a cursor in the request is not valid.' };
  }
  const code = isPerdureError(error) ? error.code : 'internal';
  const status = STATUSES[code] ?? 500;
  if (status < 500) return { status, code, message: messageOf(error) };
  warn(`An HTTP request failed: ${messageOf(error)}`);
  return { status, code, message: `The request could not be served (${code}). The server's log has the cause.` };
}

export function refusal({ status, code, message }: HttpFailure): Response {
  return Response.json({ error: { code, message } }, { status, headers: status === 401 ? CHALLENGE : {} });
}

const CHALLENGE = { 'www-authenticate': 'Bearer' };
