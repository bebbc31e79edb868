export { createHandler } from './handler';
export { listen, toNodeHandler } from './node';

export type { Listener, ListenOptions, NodeHandler } from './node';
export type { Handler, HandlerOptions, Identity } from './options';
