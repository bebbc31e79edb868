module.exports = {
  testEnvironment: 'node',
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  moduleNameMapper: {
    '^perdure$': '<rootDir>/src/index.ts',
    '^perdure/(testing|http)$': '<rootDir>/src/$1/index.ts',
  },
  setupFiles: ['<rootDir>/test/support/clean-environment.ts'],
  globalSetup: '<rootDir>/test/support/start-server.js',
  globalTeardown: '<rootDir>/test/support/stop-server.js',
  testPathIgnorePatterns: ['/node_modules/', ...(process.env.RECORDED_STREAMS ? [] : ['recorded-streams'])],
  testTimeout: 120_000,
  maxWorkers: 3,
};
