// The entry of the prebuilt bundle, whose sandbox holds no code but Perdure's.

// For its stack-trace query, Temporal's SDK captures and source-maps a stack whenever a workflow makes a promise. That
// is most of a workflow's CPU time, and an interpreter's stack says nothing about a run. With no limit, V8 takes none.
Reflect.deleteProperty(Error, 'stackTraceLimit');

export { default } from './index';
