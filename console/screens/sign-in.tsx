import type { VNode } from 'preact';
import { useTitle } from '../lib/hooks';
import { signIn, token } from '../lib/token';

export function SignIn(): VNode {
  useTitle('Token needed');
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn((new FormData(event.target as HTMLFormElement).get('token') as string).trim());
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <img src="icon.svg" alt="" width={36} height={36} />
        <h1>{token() ? 'That token was refused' : 'The console needs its token'}</h1>
        <p class="muted">
          Open the link that <code>perdure dev</code> printed, or paste the token from it.
        </p>
        <div class="field">
          <label for="token">Token</label>
          <input id="token" name="token" type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" autofocus />
        </div>
        <button class="primary">Open the console</button>
      </form>
    </main>
  );
}
