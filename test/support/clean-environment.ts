// No test may reach a real provider, cluster or store through a variable of the shell that started it.
for (const name of Object.keys(process.env)) {
  if (/_API_KEY$|_BASE_URL$|_AUTH_TOKEN$|^(PERDURE|AWS|OTEL)_|^TEMPORAL_(?!CLI_PATH$)/.test(name))
    delete process.env[name];
}
