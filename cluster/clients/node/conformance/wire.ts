import { BarelogError } from "../src/index.js";

/** Gives a value of the client the form that the suite reads. */
export function toWire(value: unknown): unknown {
  if (value === undefined || value === null) return null;
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object") return value;
  if (Buffer.isBuffer(value)) return value.toString("base64");
  if (Array.isArray(value)) return value.map(toWire);
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, item]) => [key, toWire(item)]));
  if (value instanceof BarelogError) {
    const { code, outcome, message, nextOffset, firstOffset, position, lostUntil } = value;
    return toWire({
      kind: code,
      unknown: outcome === "unknown",
      message,
      nextOffset,
      firstOffset,
      position,
      lostUntil,
    });
  }
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [snakeCase(name), toWire(field)]));
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}
