export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
}

export interface LoopbackMessage {
  role: 'user' | 'assistant' | 'tool';
  text: string;
  calls?: { id: string; name: string; input: any }[];
  /** Only the Messages protocol has a flag for this. On the others it is read from an `Error: ` prefix. */
  isError?: boolean;
}

/** One accepted request, the same for all three protocols. */
export interface LoopbackRequest {
  provider: string;
  model: string;
  instructions: string;
  /** One entry for each tool result. */
  messages: LoopbackMessage[];
  /** The names of the tools that the model may call. */
  tools: string[];
  toolResults: { text: string; isError: boolean }[];
  /** The number of assistant messages. */
  turn: number;
  /** The first user text. */
  prompt: string;
  /** The text of the last message. */
  last: string;
  /** The output schema as sent, if it went in the provider's own field. Otherwise `instructions` describes it. */
  schema?: any;
  body: any;
  headers: Record<string, string | string[] | undefined>;
  /** Aborted when the client disconnects before the reply is complete. */
  signal: AbortSignal;
}

export interface StatusFault {
  status: number;
  message?: string;
  code?: string;
  /** Seconds. */
  retryAfter?: number;
  headers?: Record<string, string>;
}

export interface ReplyObject {
  /** A list or an iterable gives the deltas. */
  text?: string | string[] | AsyncIterable<string>;
  /** A list gives several blocks. */
  reasoning?: string | (string | { redacted: true })[];
  /** Responses only: a commentary-phase message before the text. */
  commentary?: string;
  /** `arguments` is sent as it is, JSON or not. */
  calls?: { name: string; input?: unknown; arguments?: string; id?: string }[];
  /** `stop` labels the reply as finished even if it has calls. */
  stop?: 'length' | 'refusal' | 'stop';
  /** Default: a token for every four bytes. */
  usage?: Partial<Usage>;
  delayMs?: number;
  /** The three named faults strike after the text deltas. */
  fault?: StatusFault | 'overloaded-midstream' | 'drop' | 'stall';
}

export type Reply = string | ReplyObject;
export type Respond = (request: LoopbackRequest) => Reply | Promise<Reply>;

/** A reply with its defaults filled in. */
export interface Turn {
  reasoning: (string | { redacted: true })[];
  commentary?: string;
  deltas: Iterable<string> | AsyncIterable<string>;
  calls: { id: string; name: string; arguments: string }[];
  stop: ReplyObject['stop'];
  /** Ends the stream after the text. */
  interrupted: boolean;
  /** The usage so far, which counts as billed. */
  usage: () => Usage;
}

export interface Protocol {
  callPrefix: string;
  /** Whether events carry their type as their name. */
  namedEvents: boolean;
  validate(body: any, provider: string): void;
  read(body: any): Pick<LoopbackRequest, 'instructions' | 'messages' | 'tools' | 'schema'>;
  /** Yields events. A string is written as it is. */
  stream(turn: Turn, body: any, provider: string): AsyncIterable<object | string>;
  error(fault: StatusFault, provider: string): unknown;
  overloaded: object;
  overflow(tokens: number, limit: number): StatusFault;
}
