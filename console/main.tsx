import { render } from 'preact';
import { App } from './app';
import { onKey } from './lib/keys';
import { applyTheme } from './lib/theme';
import { findToken } from './lib/token';

findToken();
applyTheme();
addEventListener('keydown', onKey);
render(<App />, document.body);
