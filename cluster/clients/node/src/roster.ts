import { isIPv6 } from "node:net";
import { invalid } from "./errors.js";

export interface Address {
  /** Without the brackets of an IPv6 address. */
  readonly host: string;
  readonly port: number;
  /** `HOST:PORT` in lower case, so that two can be compared. */
  readonly authority: string;
}

export interface Roster {
  readonly scheme: "http" | "https";
  readonly addresses: readonly Address[];
}

export function parseAddress(text: string): Address | undefined {
  const [, name, ipv6, digits] = /^(?:([\w.-]+)|\[([\da-f:.]+)\]):(\d+)$/.exec(text.toLowerCase()) ?? [];
  const port = Number(digits);
  if (!(port >= 1 && port <= 65_535)) return undefined;
  if (name) return { host: name, port, authority: `${name}:${port}` };
  return ipv6 && isIPv6(ipv6) ? { host: ipv6, port, authority: `[${ipv6}]:${port}` } : undefined;
}

export function parseRoster(text: string): Roster {
  const roster = String(text).trim().toLowerCase();
  const scheme = (["http", "https"] as const).find((known) => roster.startsWith(`${known}://`));
  if (!scheme) refuse("begins with neither http:// nor https://");
  // Before any entry is quoted, so that no password gets into a message.
  if (roster.includes("@")) refuse("takes no user or password");

  const addresses = new Map<string, Address>();
  for (const entry of roster.split(",")) {
    const bare = entry.trim().replace(new RegExp(`^${scheme}://|/$`, "g"), "");
    if (bare.includes("://")) refuse("mixes schemes");
    const address = parseAddress(bare) ?? refuse(`has ${JSON.stringify(bare)}, which is not HOST:PORT`);
    addresses.set(address.authority, address);
  }
  return { scheme, addresses: [...addresses.values()] };
}

function refuse(why: string): never {
  throw invalid(`the roster ${why}; write it like http://HOST:PORT,HOST:PORT or https://HOST:PORT`);
}
