import path from 'node:path';
import { build } from 'esbuild';

export async function bundleConsole(source, outdir) {
  const entries = { console: ['main.tsx', 'styles/index.css'], index: ['index.html'], icon: ['icon.svg'] };
  await build({
    entryPoints: Object.entries(entries).flatMap(([out, files]) =>
      files.map((file) => ({ out, in: path.join(source, file) })),
    ),
    outdir,
    loader: { '.html': 'copy', '.svg': 'copy' },
    bundle: true,
    minify: true,
    format: 'esm',
    target: 'es2022',
    banner: { js: '/*! Includes Preact (MIT, Jason Miller) and eventsource-parser (MIT, Espen Hovlandsdal). */' },
  });
}
