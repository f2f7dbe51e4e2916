package barelog

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"
)

// A dialer makes single connections. Those of [http.Transport.NewClientConn] have no pool, retries
// or redirects, and a Transport with no Proxy uses none.
type dialer struct {
	scheme    string
	transport *http.Transport
	timeout   time.Duration
}

func newDialer(scheme string, config Config) (*dialer, error) {
	transport := &http.Transport{
		Protocols:          new(http.Protocols),
		DisableCompression: true,
		// net/http pings idle connections too, and this puts an end to that.
		IdleConnTimeout: time.Minute,
		// The default windows are 4 MiB for a stream and 1 GiB for the connection.
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: time.Second,
			PingTimeout:     max(4*time.Second, 2*config.AttemptTimeout, 2*config.ConnectTimeout),
		},
	}
	transport.Protocols.SetHTTP2(scheme == "https")
	transport.Protocols.SetUnencryptedHTTP2(scheme == "http")
	if config.CA != nil {
		if scheme == "http" {
			return nil, errorf(ErrInvalid, "a CA is given, but http:// has no TLS; use https://")
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(config.CA) {
			return nil, errorf(ErrInvalid, "the CA holds no certificate; give one or more in PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &dialer{scheme: scheme, transport: transport, timeout: config.ConnectTimeout}, nil
}

func (d *dialer) dial(ctx context.Context, address string) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	cc, err := d.transport.NewClientConn(ctx, d.scheme, address)
	if err == nil {
		if err = d.probe(ctx, cc, address); err == nil {
			return newConn(cc), nil
		}
		cc.Close()
	}
	if ctx.Err() != nil {
		return nil, errorf(ErrUnreachable, "no connection in %v", d.timeout)
	}
	return nil, explainDial(err)
}

// probe waits until the node itself has spoken. The kernel accepts connections for a paused
// process, and a write on one would be in doubt for nothing.
func (d *dialer) probe(ctx context.Context, cc *http.ClientConn, address string) error {
	req := &http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Scheme: d.scheme, Host: address, Path: "/health"},
		Header: http.Header{"User-Agent": userAgent},
	}
	resp, err := cc.RoundTrip(req.WithContext(ctx))
	switch {
	case err != nil && d.scheme == "http":
		return errorf(ErrUnreachable, "no answer in HTTP/2 (%v); does it need https://?", err)
	case err != nil:
		return err
	}
	defer resp.Body.Close()
	if resp.ProtoMajor != 2 {
		return errorf(ErrTLS, "it does not offer HTTP/2; check the address")
	}
	_, err = readBody(resp, func() {})
	return err
}

// explainDial tells a failure of TLS, which waiting does not mend, from one of the network.
func explainDial(err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errorf(ErrTLS, "%v; check the CA and the host's name", err).because(err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errorf(ErrTLS, "%v; does it need http://?", err).because(err)
	}
	// crypto/tls reports alerts so.
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "remote error" || op.Op == "local error") {
		return errorf(ErrTLS, "%v; check the server's TLS settings", err).because(err)
	}
	return errorf(ErrUnreachable, "%v", err).because(err)
}
