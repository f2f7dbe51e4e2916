package barelog

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A node is one entry of the roster, with the connection that its callers share.
type node struct {
	address string
	dialer  *dialer
	silent  atomic.Bool // its latest attempt, by any call, got no answer

	mu     sync.Mutex
	latest *connect
	former []*conn // those that take no more requests, and may still have some open
	closed bool
}

// A connect runs in a goroutine of its own, so that no caller's cancellation ends it.
type connect struct {
	cancel context.CancelFunc
	done   chan struct{}
	conn   *conn
	err    error
}

// isSpent reports whether the connect has failed, or its connection has ended.
func (c *connect) isSpent() bool {
	select {
	case <-c.done:
		return c.err != nil || !c.conn.isUsable()
	default:
		return false
	}
}

// exchange sends a request at most once.
func (n *node) exchange(ctx context.Context, req *http.Request, body []byte, patience time.Duration) (response, error) {
	try := func() (response, error) {
		c, err := n.connection(ctx)
		if err != nil {
			return response{}, err
		}
		return c.exchange(ctx, req, body, patience)
	}
	resp, err := try()
	if errors.Is(err, errRetired) {
		// A server closes idle connections, which says nothing against the node.
		return try()
	}
	return resp, err
}

func (n *node) connection(ctx context.Context) (*conn, error) {
	c, err := n.sharedConnect()
	if err != nil {
		return nil, err
	}
	select {
	case <-c.done:
		return c.conn, c.err
	case <-ctx.Done():
		return nil, errorf(ErrUnreachable, "no connection in time")
	}
}

// sharedConnect returns the connect that is under way or still good, or else begins one.
func (n *node) sharedConnect() (*connect, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, errorf(ErrClosed, "the client is closed; make a new one")
	}
	if n.latest == nil || n.latest.isSpent() {
		if n.latest != nil && n.latest.conn != nil {
			n.former = slices.DeleteFunc(append(n.former, n.latest.conn), (*conn).isClosed)
		}
		ctx, cancel := context.WithCancel(context.Background())
		c := &connect{cancel: cancel, done: make(chan struct{})}
		n.latest = c
		go func() {
			defer cancel()
			defer close(c.done)
			c.conn, c.err = n.dialer.dial(ctx, n.address)
		}()
	}
	return n.latest, nil
}

func (n *node) close() {
	n.mu.Lock()
	latest, conns := n.latest, n.former
	n.latest, n.former, n.closed = nil, nil, true
	n.mu.Unlock()
	if latest != nil {
		latest.cancel()
		if <-latest.done; latest.conn != nil {
			conns = append(conns, latest.conn)
		}
	}
	for _, c := range conns {
		c.cc.Close()
	}
}
