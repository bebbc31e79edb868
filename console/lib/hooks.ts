import { useEffect, useState } from 'preact/hooks';
import { type ApiError, get } from './api';

export interface Polled<T> {
  data?: T;
  error?: ApiError;
}

/** Reads `path` now, when `trigger` changes, and `everyMs` after each answer while the page is in view. */
export function usePoll<T>(path: string, everyMs: number | null, trigger?: unknown): Polled<T> {
  const [state, setState] = useState<Polled<T> & { path?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const read = async (first = false): Promise<void> => {
      const next: Polled<T> | undefined =
        first || !document.hidden
          ? await get<T>(path, stop.signal).then(
              (data) => ({ data }),
              (error: ApiError) => ({ error }),
            )
          : undefined;
      if (stop.signal.aborted) return;
      if (next) setState((last) => ({ path, data: last.path === path ? last.data : undefined, ...next }));
      if (everyMs !== null || !next || next.error) timer = window.setTimeout(read, everyMs ?? 2000);
    };
    void read(true);
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [path, everyMs, trigger]);
  return state.path === path ? state : {};
}

export interface Action {
  busy: boolean;
  error?: string;
  run: (work: () => Promise<unknown>) => void;
}

/** Something that a button does: one at a time, with its error kept for showing. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: Error) => setState({ busy: false, error: error.message }),
    );
  };
  return { ...state, run };
}

/** The address after the `#`. */
export function useRoute(): URL {
  const [, update] = useState(location.hash);
  useEffect(() => {
    const changed = (): void => update(location.hash);
    addEventListener('hashchange', changed);
    return () => removeEventListener('hashchange', changed);
  }, []);
  return new URL(`route:${location.hash.slice(1).replace(/^\/*/, '/')}`);
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · Perdure`), [title]);
}
