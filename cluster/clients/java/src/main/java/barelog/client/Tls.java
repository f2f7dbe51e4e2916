package barelog.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.handler.ssl.SslHandler;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.TrustManagerFactory;

/** Whom a client trusts. */
final class Tls {
  static final String HTTP2 = "h2";

  private static final String NO_ROOTS = "the CA has no certificate; give the text of a PEM file";

  private final SSLContext context;

  /** With null, it trusts the JVM's roots. */
  Tls(String pem) {
    try {
      context = pem == null ? SSLContext.getDefault() : trusting(pem);
    } catch (GeneralSecurityException | IOException e) {
      throw new IllegalArgumentException(pem == null ? "the JVM's TLS is not set up" : NO_ROOTS, e);
    }
  }

  SslHandler handler(Address address) {
    SSLEngine engine = context.createSSLEngine(address.host(), address.port());
    engine.setUseClientMode(true);
    SSLParameters parameters = engine.getSSLParameters();
    parameters.setEndpointIdentificationAlgorithm("HTTPS");
    parameters.setApplicationProtocols(new String[] {HTTP2});
    engine.setSSLParameters(parameters);
    SslHandler handler = new SslHandler(engine);
    // The connect has a timeout as a whole.
    handler.setHandshakeTimeoutMillis(0);
    return handler;
  }

  private static SSLContext trusting(String pem) throws GeneralSecurityException, IOException {
    KeyStore roots = KeyStore.getInstance(KeyStore.getDefaultType());
    roots.load(null, null);
    for (Certificate root :
        CertificateFactory.getInstance("X.509")
            .generateCertificates(new ByteArrayInputStream(pem.getBytes(UTF_8)))) {
      roots.setCertificateEntry("root " + roots.size(), root);
    }
    Arguments.require(roots.size() > 0, NO_ROOTS);
    TrustManagerFactory trust =
        TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(roots);
    SSLContext trusting = SSLContext.getInstance("TLS");
    trusting.init(null, trust.getTrustManagers(), null);
    return trusting;
  }
}
