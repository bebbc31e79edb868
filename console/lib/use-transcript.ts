import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { follow } from './api';
import { Transcript } from './transcript';

const REDRAW_MS = 50;
const NEAR_END_PIXELS = 80;

/** Follows a run. However quickly events come, the page is redrawn at most twenty times a second. */
export function useTranscript(id: string): { transcript: Transcript; error?: string } {
  const [transcript] = useState(() => new Transcript(id));
  const [, redraw] = useState(0);
  const [error, setError] = useState<string>();
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    follow(id, stop.signal, (event) => {
      transcript.add(event);
      timer ??= window.setTimeout(() => {
        timer = undefined;
        redraw((draws) => draws + 1);
      }, REDRAW_MS);
    }).catch((cause: Error) => setError(cause.message));
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [id]);
  return { transcript, error };
}

/** Keeps the end of the page in view as `received` grows, unless the reader has scrolled away from it. */
export function useFollowEnd(received: number, live: boolean): void {
  const page = document.documentElement;
  const wasAtEnd = page.scrollTop + innerHeight >= page.scrollHeight - NEAR_END_PIXELS;
  useLayoutEffect(() => {
    if (live && wasAtEnd) page.scrollTop = page.scrollHeight;
  }, [received, live]);
}
