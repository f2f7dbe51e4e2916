import { X509Certificate } from "node:crypto";
import * as net from "node:net";
import * as tls from "node:tls";
import type { Deadline } from "../deadline.js";
import { invalid } from "../errors.js";
import type { Address } from "../roster.js";
import { type NoAnswer, reasonOf, unsent } from "./result.js";

/** Node takes any text as `ca`, and then trusts nobody, so the certificates are checked here. */
export function trust(ca: string | Uint8Array | undefined): tls.SecureContext {
  if (ca === undefined) return tls.createSecureContext();
  const pem = Buffer.from(ca).toString();
  const certificates = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  if (!certificates) throw invalid("ca has no certificate; give the contents of a PEM file");
  try {
    return tls.createSecureContext({
      ca: certificates.map((block) => new X509Certificate(block).toString()),
    });
  } catch (error) {
    throw invalid(`ca has a certificate that cannot be read (${reasonOf(error)}); check the PEM file`);
  }
}

/** Connects, with TLS if there is a context for it. */
export async function openSocket(
  { host, port }: Address,
  secureContext: tls.SecureContext | undefined,
  deadline: Deadline,
): Promise<net.Socket | NoAnswer> {
  const socket = secureContext
    ? tls.connect({
        host,
        port,
        secureContext,
        ALPNProtocols: ["h2"],
        // Said outright, so that no environment variable can switch it off.
        rejectUnauthorized: true,
        ...(net.isIP(host) ? {} : { servername: host }),
      })
    : net.connect({ host, port });
  const opened = new Promise<net.Socket | NoAnswer>((resolve) => {
    socket.on("error", (error) => resolve(secureContext ? explainTls(error) : unsent(reasonOf(error))));
    socket.once(secureContext ? "secureConnect" : "connect", () => {
      const lacksHttp2 = socket instanceof tls.TLSSocket && socket.alpnProtocol !== "h2";
      resolve(lacksHttp2 ? { kind: "tls", reason: "it offers no HTTP/2; check the address" } : socket);
    });
  });
  const result = (await deadline.race(opened)) ?? unsent("no connection in time");
  if (result === socket) socket.setNoDelay(true);
  else socket.destroy();
  return result;
}

/** Waiting may mend a fault of the network, but not one of TLS itself. */
function explainTls(error: NodeJS.ErrnoException): NoAnswer {
  const reason = reasonOf(error);
  if (error.syscall || error.code === "ECONNRESET" || error instanceof AggregateError) return unsent(reason);
  const remedy = error.code?.startsWith("ERR_SSL_")
    ? "does it need http://?"
    : "check ca and the host's name";
  return { kind: "tls", reason: `${reason}; ${remedy}` };
}
