const KEY = 'perdure-token';
// The token is kept for the tab only. A new tab asks the open ones for it.
const tabs = new BroadcastChannel(KEY);

export function token(): string {
  return sessionStorage.getItem(KEY) ?? '';
}

export function signIn(value: string): void {
  sessionStorage.setItem(KEY, value);
  location.reload();
}

/** Moves a token out of the address bar, and says whether there was one. */
function takeFromAddress(): boolean {
  const given = new URLSearchParams(location.hash.slice(1)).get('token');
  if (given === null) return false;
  sessionStorage.setItem(KEY, given);
  history.replaceState(null, '', `${location.pathname}#/runs`);
  return true;
}

export function findToken(): void {
  takeFromAddress();
  addEventListener('hashchange', () => takeFromAddress() && location.reload());
  tabs.addEventListener('message', ({ data }: MessageEvent<string | null>) => {
    if (data === null && token()) tabs.postMessage(token());
    if (data && !token()) signIn(data);
  });
  if (!token()) tabs.postMessage(null);
}
