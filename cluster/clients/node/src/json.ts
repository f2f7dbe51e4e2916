/** Checks a parsed value and gives it its type. It throws if the value does not fit. */
export type Decoder<T> = (value: unknown) => T;

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
/** Every integer with fewer digits fits a double, and none with more fits 64 bits. */
const LONG_INTEGER = /^\d{16,20}$/;

/** Node 20's `JSON.parse` rounds integers and hides their source, so long ones are parsed as strings. */
function parse(source: string): unknown {
  const value: unknown = JSON.parse(source);
  if (!/\d{16}/.test(source)) return value;
  return JSON.parse(
    source.replace(STRING_OR_NUMBER, (token) => (LONG_INTEGER.test(token) ? `"${token}"` : token)),
  );
}

/** Makes the reader of a JSON body. */
export function json<T>(decode: Decoder<T>): (body: Buffer) => T {
  return (body) => decode(parse(body.toString()));
}

/** Writes a flat object, with bigints as numbers. */
export function stringify(fields: Record<string, string | number | bigint | undefined>): string {
  const members = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `"${name}":${typeof value === "bigint" ? value : JSON.stringify(value)}`);
  return `{${members.join(",")}}`;
}

function lacks(expected: string): never {
  throw new TypeError(`${expected} is missing`);
}

export const text: Decoder<string> = (value) => (typeof value === "string" ? value : lacks("a string"));

export const flag: Decoder<boolean> = (value) => (typeof value === "boolean" ? value : lacks("a boolean"));

export const count: Decoder<number> = (value) =>
  typeof value === "number" && Number.isSafeInteger(value) && value >= 0 ? value : lacks("an integer");

export const uint64: Decoder<bigint> = (value) => {
  const integer = BigInt(typeof value === "string" && LONG_INTEGER.test(value) ? value : count(value));
  return integer < 2n ** 64n ? integer : lacks("an integer of 64 bits");
};

export function optional<T>(decode: Decoder<T>): Decoder<T | undefined> {
  return (value) => (value === undefined || value === null ? undefined : decode(value));
}

export function array<T>(decode: Decoder<T>): Decoder<T[]> {
  return (value) => (Array.isArray(value) ? value.map(decode) : lacks("an array"));
}

function members(value: unknown): Record<string, unknown> {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  return isObject ? (value as Record<string, unknown>) : lacks("an object");
}

/** For keys that users choose, among which `__proto__` is as good as any. */
export function map<T>(decode: Decoder<T>): Decoder<Map<string, T>> {
  return (value) => new Map(Object.entries(members(value)).map(([key, member]) => [key, decode(member)]));
}

/** Reads each field from its name in snake case, and ignores all others. */
export function object<T>(shape: { [Name in keyof T]-?: Decoder<T[Name]> }): Decoder<T> {
  const fields = Object.entries<Decoder<unknown>>(shape).map(([name, decode]) => ({
    name,
    wireName: name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
    decode,
  }));
  return (value) => {
    const source = members(value);
    const decoded: Record<string, unknown> = {};
    for (const { name, wireName, decode } of fields) decoded[name] = decode(source[wireName]);
    return decoded as T;
  };
}
