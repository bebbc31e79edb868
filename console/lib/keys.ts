export const SHORTCUTS: Record<string, string> = { r: '#/runs', i: '#/inbox', n: '#/new' };
const STEPS: Record<string, number> = { j: 1, k: -1 };

export function onKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  const modified = event.ctrlKey || event.metaKey;
  if (modified && event.key === 'Enter' && target.matches('textarea')) target.closest('form')?.requestSubmit();
  if (modified || event.altKey || target.closest('input, textarea, select, dialog')) return;
  const [address, step] = [SHORTCUTS[event.key], STEPS[event.key]];
  if (address) location.hash = address;
  if (!step) return;
  const rows = [...document.querySelectorAll<HTMLElement>('[data-row], .summary')];
  rows[Math.max(0, rows.indexOf(target) + step)]?.focus();
}
