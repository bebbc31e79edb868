import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { DevStatus } from '../src/cli/dev/protocol';
import { Icon, Value } from './components/basics';
import type { DefinitionInfo, InboxItem } from './lib/api';
import { count } from './lib/format';
import { usePoll, useRoute } from './lib/hooks';
import { SHORTCUTS } from './lib/keys';
import { switchTheme } from './lib/theme';
import { token } from './lib/token';
import { Inbox } from './screens/inbox';
import { Run } from './screens/run';
import { Runs } from './screens/runs';
import { SignIn } from './screens/sign-in';
import { Start } from './screens/start';

const PLACES = [
  { key: 'r', name: 'Runs', icon: 'runs' },
  { key: 'i', name: 'Inbox', icon: 'inbox' },
  { key: 'n', name: 'New run', icon: 'plus' },
] as const;

export function App(): VNode {
  return token() ? <Console /> : <SignIn />;
}

function Console(): VNode {
  const { pathname, searchParams } = useRoute();
  const [, screen, id] = pathname.split('/');
  const dev = usePoll<DevStatus>('/dev', 1000);
  const definitions = usePoll<DefinitionInfo[]>('/definitions', null, dev.data?.workerId).data;
  const pending = usePoll<InboxItem[]>('/pending', 2000, screen);
  // The list lags a moment behind a decision.
  const [decided, setDecided] = useState<string[]>([]);
  const inbox = pending.data?.filter((item) => !decided.includes(item.id));
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [pathname, searchParams.get('after')]);

  if (dev.error?.status === 401) return <SignIn />;
  const temporalUrl = dev.data?.temporalUrl;
  const place = `#/${screen === 'inbox' || screen === 'new' ? screen : 'runs'}`;
  return (
    <div class="shell">
      <aside>
        <a class="brand" href="#/runs">
          <img src="icon.svg" alt="" width={24} height={24} /> Perdure
        </a>
        <nav aria-label="Main">
          {PLACES.map(({ key, name, icon }) => (
            <a key={key} href={SHORTCUTS[key]} aria-current={SHORTCUTS[key] === place} aria-keyshortcuts={key}>
              <Icon name={icon} />
              {name}
              {key === 'i' && !!inbox?.length && <span class="badge">{count(inbox.length)}</span>}
              <kbd aria-hidden="true">{key}</kbd>
            </a>
          ))}
        </nav>
        <footer>
          {temporalUrl && (
            <a href={temporalUrl} target="_blank" rel="noreferrer">
              <Icon name="external" /> Temporal UI
            </a>
          )}
          <button type="button" onClick={switchTheme}>
            <Icon name="theme" /> Switch theme
          </button>
          <Worker status={dev.error ? undefined : dev.data} />
        </footer>
      </aside>
      <main ref={main} tabIndex={-1}>
        {(dev.error ?? dev.data?.error) && (
          <section class="banner" role="alert">
            <b>{dev.error?.message ?? headline(dev.data!)}</b>
            {!dev.error && <Value value={dev.data!.error!} />}
          </section>
        )}
        {screen === 'inbox' ? (
          <Inbox
            items={inbox}
            error={pending.error?.message}
            onDecided={(each) => setDecided((all) => [...all, each])}
          />
        ) : screen === 'new' ? (
          <Start query={searchParams} definitions={definitions} />
        ) : id ? (
          <Run key={id} id={idFrom(id)} definitions={definitions ?? []} temporalUrl={temporalUrl} />
        ) : (
          <Runs query={searchParams} definitions={definitions ?? []} />
        )}
      </main>
    </div>
  );
}

/** Unlike `decodeURIComponent`, this takes a stray `%` as it is. */
function idFrom(segment: string): string {
  return new URLSearchParams(`id=${segment.replace(/[+&]/g, encodeURIComponent)}`).get('id')!;
}

function headline({ module, workerId }: DevStatus): string {
  return workerId
    ? `${module} has an error. The last version that loaded is still serving.`
    : `No worker is serving ${module}.`;
}

function Worker({ status }: { status?: DevStatus }): VNode {
  const [state, text] = !status
    ? ['cancelled', 'Not connected']
    : status.loading
      ? ['running', 'Loading']
      : status.error
        ? ['failed', 'Error in']
        : ['completed', 'Serving'];
  return (
    <p class="worker" data-status={state}>
      <span>
        {text} <code>{status?.module}</code>
      </span>
    </p>
  );
}
