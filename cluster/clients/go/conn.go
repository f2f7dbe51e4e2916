package barelog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxStreams is as many requests as a server takes at once. More would wait inside net/http,
	// where one that is canceled counts as sent.
	maxStreams = 1024
	// uploadRate is the bytes a second that a link is taken to carry at least.
	uploadRate = 4 << 20
	// maxAnswer is far above the largest record, and the status of a million partitions.
	maxAnswer = 512 << 20
)

var userAgent = []string{"barelog-go/" + Version}

var (
	// errRetired is the cause of a request that never left, because its connection was at its end.
	errRetired = errors.New("the connection takes no more requests")
	// errTimedOut is the cause of an attempt whose node stayed silent for too long.
	errTimedOut = errors.New("the attempt timed out")
	// errHuge is the error of an answer that is over maxAnswer.
	errHuge = fmt.Errorf("the answer is over %d MiB", maxAnswer>>20)
)

// A conn is one HTTP/2 connection, which all callers share.
type conn struct {
	cc      *http.ClientConn
	streams chan struct{}
	load    atomic.Int64 // the bytes of all requests that await their answers
	retired atomic.Bool  // ClientConn.Err stays nil after a GOAWAY, until the last stream has ended
}

type response struct {
	status int
	body   []byte
}

func newConn(cc *http.ClientConn) *conn {
	return &conn{cc: cc, streams: make(chan struct{}, maxStreams)}
}

func (c *conn) isClosed() bool { return c.cc.Err() != nil }

func (c *conn) isUsable() bool { return !c.retired.Load() && !c.isClosed() }

// exchange sends a request at most once, and gives up when the node is silent for longer than
// patience. The node may have the request if, and only if, the error is ErrNoAnswer or ErrProtocol.
func (c *conn) exchange(ctx context.Context, req *http.Request, body []byte, patience time.Duration) (response, error) {
	select {
	case c.streams <- struct{}{}:
		defer func() { <-c.streams }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return response{}, errorf(ErrUnreachable, "the request was still waiting for its turn")
	}
	load := c.load.Add(int64(len(body)))
	defer c.load.Add(-int64(len(body)))

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	allowance := time.Duration(float64(load) / uploadRate * float64(time.Second))
	timer := time.AfterFunc(patience+allowance, func() { cancel(errTimedOut) })
	defer timer.Stop()

	var sent atomic.Bool
	req = req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Store(true) },
	}))
	if len(body) > 0 {
		lent := &lentBody{rest: body}
		defer lent.Close()
		req.Body, req.ContentLength = lent, int64(len(body))
	}

	resp, err := c.cc.RoundTrip(req)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		// RoundTrip has not waited for its writer, so sent proves nothing.
		return response{}, unanswered(ctx, err)
	case !sent.Load() && c.cc.Available() > 0:
		// The connection is sound, so the fault is the request's, as when its headers are too large.
		return response{}, errorf(ErrInvalid, "the request cannot be sent: %v; check the token and the arguments", err)
	case !sent.Load():
		c.retired.Store(true)
		return response{}, errorf(ErrUnreachable, "%v", err).because(errRetired)
	case isPastGoAway(err):
		c.retired.Store(true)
		return response{}, errorf(ErrUnreachable, "the node is closing the connection")
	case isRefusedStream(err):
		return response{}, errorf(ErrUnreachable, "the node has refused the stream")
	default:
		return response{}, unanswered(ctx, err)
	}
	defer resp.Body.Close()
	answer, err := readBody(resp, func() { timer.Reset(patience) })
	switch {
	case err == errHuge:
		return response{}, errorf(ErrProtocol, "%v; check the roster", err)
	case err != nil:
		return response{}, unanswered(ctx, err)
	}
	return response{resp.StatusCode, answer}, nil
}

func unanswered(ctx context.Context, err error) error {
	switch {
	case context.Cause(ctx) == errTimedOut:
		err = errTimedOut
	case ctx.Err() != nil:
		err = ctx.Err()
	}
	return errorf(ErrNoAnswer, "no answer came: %v", err).because(err)
}

// readBody reads a whole answer, and calls progress whenever a part of it has come.
func readBody(resp *http.Response, progress func()) ([]byte, error) {
	const maxReserved = 32 << 20
	if resp.ContentLength > maxAnswer {
		return nil, errHuge
	}
	body := make([]byte, 0, min(max(resp.ContentLength, 0), maxReserved)+1)
	for {
		progress()
		if len(body) == cap(body) {
			body = slices.Grow(body, max(len(body), 512))
		}
		n, err := resp.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case err == io.EOF:
			return body, nil
		case err != nil:
			return nil, err
		case len(body) > maxAnswer:
			return nil, errHuge
		}
	}
}

// isPastGoAway reports whether the stream lay after the last of a GOAWAY. net/http does not export
// that error. Were its text to change, such an attempt would count as doubtful, which is safe.
func isPastGoAway(err error) bool {
	return strings.HasSuffix(err.Error(), "received Server's graceful shutdown GOAWAY")
}

// streamError mirrors net/http's, which errors.As converts to any struct with the same fields.
type streamError struct {
	StreamID uint32
	Code     uint32
	Cause    error
}

func (e streamError) Error() string { return fmt.Sprintf("stream error %d", e.Code) }

func isRefusedStream(err error) bool {
	const refusedStream = 0x7
	e, ok := errors.AsType[streamError](err)
	return ok && e.Code == refusedStream
}

// A lentBody gives net/http a caller's bytes until it is closed. net/http may read on after
// RoundTrip has returned, when the caller is free to reuse them.
type lentBody struct {
	mu     sync.Mutex
	rest   []byte
	closed bool
}

func (b *lentBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, http.ErrBodyReadAfterClose
	}
	n := copy(p, b.rest)
	if b.rest = b.rest[n:]; len(b.rest) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (b *lentBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rest, b.closed = nil, true
	return nil
}
