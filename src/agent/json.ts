export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type JsonObject = { [key: string]: Json };
/** A JSON Schema (draft 2020-12), as zod or an MCP server writes it. */
export type JsonSchema = { [keyword: string]: unknown };
