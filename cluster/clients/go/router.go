package barelog

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"
)

// forwardingLasts is how long a node forwards before the client looks for the primary again.
const forwardingLasts = 10 * time.Second

// A router takes a request to the node that can serve it, in passes over the roster.
type router struct {
	scheme         string
	nodes          []*node
	token          string
	attemptTimeout time.Duration
}

// A route is a way to a primary. The zero value is none.
type route struct {
	node          *node
	forwardsUntil time.Time // set if node forwards, to a primary that the roster does not name
}

func (r route) forwards() bool { return !r.forwardsUntil.IsZero() }

// A lastRoute remembers the route that last served a partition, or the cluster's own calls.
type lastRoute struct {
	mu    sync.Mutex
	route route
}

func (l *lastRoute) get() route {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.route.forwards() && time.Now().After(l.route.forwardsUntil) {
		return route{}
	}
	return l.route
}

func (l *lastRoute) set(r route) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.route = r
}

func newRouter(r roster, config Config) (*router, error) {
	d, err := newDialer(r.scheme, config)
	if err != nil {
		return nil, err
	}
	nodes := make([]*node, len(r.addresses))
	for i, address := range r.addresses {
		nodes[i] = &node{address: address, dialer: d}
	}
	return &router{scheme: r.scheme, nodes: nodes, token: config.Token, attemptTimeout: config.AttemptTimeout}, nil
}

// send makes attempts until the call ends, and returns the body of its success. The context is
// from beginCall.
func (r *router) send(ctx context.Context, last *lastRoute, req request) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, canceled(ctx)
	}
	var (
		unknown  bool
		timeouts int
		pause    backoff
		errs     = map[*node]*Error{}
	)
	for first := last.get(); ; {
		var forwarder *node
		for pass := r.pass(first); len(pass) > 0; {
			via := pass[0]
			pass = pass[1:]
			body, v := r.attempt(ctx, via, req, timeouts)
			if v.isFromPrimary() {
				last.set(via)
			}
			if v.err == nil {
				return body, nil
			}
			unknown = unknown || v.doubtful && req.isWrite()
			switch {
			case v.err.Kind == ErrWrongOffset && !v.doubtful:
				// A session repeats its first answer, so no earlier attempt was stored either.
				return nil, v.err
			case v.goOn && ctx.Err() == context.Canceled:
				return nil, canceled(ctx).unknownIf(unknown)
			case !v.goOn, v.doubtful && req.replay == never:
				return nil, v.err.unknownIf(unknown)
			}
			errs[via.node] = v.err
			if retryTime(ctx) == 0 {
				return nil, outOfTime(ctx, summarize(r.nodes, errs).unknownIf(unknown))
			}
			if errors.Is(v.err, errTimedOut) {
				timeouts++
			}
			if v.hint == "" {
				continue
			}
			if primary := r.find(v.hint); primary != nil {
				moveToFront(pass, primary)
			} else {
				// The token goes only to hosts that the user has named.
				forwarder = via.node
			}
		}
		err := summarize(r.nodes, errs).unknownIf(unknown)
		if err.Kind == ErrTLS || err.Kind == ErrBusy && req.replay == opensSession {
			return nil, err
		}
		if !pause.sleep(ctx) {
			return nil, outOfTime(ctx, err)
		}
		if first = last.get(); forwarder != nil {
			first = route{forwarder, time.Now().Add(forwardingLasts)}
		}
	}
}

// pass lists every node once: first, then the roster's order, and last those that are silent.
func (r *router) pass(first route) []route {
	pass := make([]route, 0, len(r.nodes))
	var silent []route
	add := func(via route) {
		if via.node.silent.Load() {
			silent = append(silent, via)
		} else {
			pass = append(pass, via)
		}
	}
	if first.node != nil {
		add(first)
	}
	for _, n := range r.nodes {
		if n != first.node {
			add(route{node: n})
		}
	}
	return append(pass, silent...)
}

func moveToFront(pass []route, n *node) {
	if i := slices.IndexFunc(pass, func(via route) bool { return via.node == n }); i > 0 {
		via := pass[i]
		copy(pass[1:], pass[:i])
		pass[0] = via
	}
}

func (r *router) find(address string) *node {
	address, _ = canonicalAddress(address)
	for _, n := range r.nodes {
		if n.address == address {
			return n
		}
	}
	return nil
}

// attempt asks one node once. timeouts counts those that the call has had.
func (r *router) attempt(ctx context.Context, via route, req request, timeouts int) ([]byte, verdict) {
	// It grows, so that a cluster that is only slow still gets work done.
	patience := r.attemptTimeout<<min(timeouts, 2) + req.wait()
	if req.replay == never {
		// No other node can be asked, and pings find out one that has died.
		patience = forever
	}
	resp, err := via.node.exchange(ctx, r.httpRequest(via, req), req.body, patience)
	// A caller who stops waiting says nothing against the node.
	if left := ctx.Err() == context.Canceled || ctx.Err() != nil && req.wait() > 0; !left {
		via.node.silent.Store(err != nil)
	}
	return resp.body, judge(resp, err)
}

func (r *router) httpRequest(via route, req request) *http.Request {
	header := http.Header{"User-Agent": userAgent}
	set := func(name, value string) {
		if value != "" {
			header[name] = []string{value}
		}
	}
	set("Content-Type", req.mediaType)
	set("Accept", req.accept)
	if !via.forwards() {
		set("Barelog-Forward", "no")
	}
	if r.token != "" {
		set("Authorization", "Bearer "+r.token)
	}
	if req.session != "" {
		set("Barelog-Session", req.session)
		set("Barelog-Request", strconv.FormatUint(req.number, 10))
	}
	if wait := req.wait(); wait > 0 {
		req = req.withUint("wait_ms", ceilMillis(wait))
	}
	return &http.Request{
		Method: req.method,
		// An opaque path is sent as it is.
		URL:    &url.URL{Scheme: r.scheme, Host: via.node.address, Opaque: req.path, RawQuery: req.query},
		Header: header,
	}
}

func (r *router) close() {
	for _, n := range r.nodes {
		n.close()
	}
}

func ceilMillis(d time.Duration) uint64 {
	return (uint64(d) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}
