import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Empty, Problem } from '../components/basics';
import { PendingCard } from '../components/pending-card';
import { type InboxItem, runPath } from '../lib/api';
import { count } from '../lib/format';
import { useTitle } from '../lib/hooks';

const PAGE_SIZE = 25;

interface Props {
  items?: InboxItem[];
  error?: string;
  onDecided: (id: string) => void;
}

export function Inbox({ items, error, onDecided }: Props): VNode {
  useTitle('Inbox');
  const [shown, setShown] = useState(PAGE_SIZE);
  return (
    <div class="narrow">
      <header class="page">
        <h1>Inbox</h1>
        {!!items?.length && <span class="muted">{count(items.length)} waiting, oldest first</span>}
      </header>
      <Problem message={error} />
      {items?.length === 0 && (
        <Empty icon="inbox" title="Nothing waits for you">
          <p>Calls that need approval and questions from workflows come here.</p>
        </Empty>
      )}
      {items?.slice(0, shown).map((item) => (
        <PendingCard key={item.id} item={item} onDecided={() => onDecided(item.id)}>
          <a href={`#${runPath(item.rootId)}`} title={item.rootId} data-row>
            {item.name} run
          </a>
          {' ·'}
        </PendingCard>
      ))}
      {items && items.length > shown && (
        <button type="button" onClick={() => setShown(shown + PAGE_SIZE)}>
          Show more
        </button>
      )}
    </div>
  );
}
