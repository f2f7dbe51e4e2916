package barelog

import (
	"context"
	"time"
)

// A target is what calls are made on: a partition, or the cluster itself.
type target struct {
	router  *router
	last    *lastRoute
	path    string
	id      string // the id that the partition must have, if any
	timeout time.Duration
	invalid error // why no call can be made, if so
}

// request begins a request for the target's path, followed by rest.
func (t target) request(method, rest string, replay replay) request {
	req := request{method: method, path: t.path + rest, replay: replay}
	if t.id != "" {
		req = req.with("partition_id", t.id)
	}
	return req
}

// send makes a call, and returns the body of its success.
func (t target) send(ctx context.Context, req request) ([]byte, error) {
	if t.invalid != nil {
		return nil, t.invalid
	}
	ctx, cancel := beginCall(ctx, t.timeout+req.wait())
	defer cancel()
	return t.router.send(ctx, t.last, req)
}

// ask makes a call whose answer is a T with the required fields.
func ask[T any](ctx context.Context, t target, req request, required ...string) (T, error) {
	body, err := t.send(ctx, req)
	if err != nil {
		var zero T
		return zero, err
	}
	return decode[T](req, body, required...)
}

// tell makes a call whose answer holds nothing new.
func (t target) tell(ctx context.Context, req request) error {
	_, err := ask[struct{}](ctx, t, req)
	return err
}

// askOffset makes a call whose answer is an offset.
func (t target) askOffset(ctx context.Context, req request) (uint64, error) {
	body, err := t.send(ctx, req)
	if err != nil {
		return 0, err
	}
	return decodeOffset(req, body)
}

// appendOnce makes one attempt of an append, by the route that worked last.
func (t target) appendOnce(ctx context.Context, req request) (uint64, error) {
	via := t.last.get()
	if via.node == nil {
		return 0, errorf(ErrUnavailable, "the primary is not known")
	}
	ctx, cancel := beginCall(ctx, t.timeout)
	defer cancel()
	body, v := t.router.attempt(ctx, via, req, 0)
	if v.err != nil {
		return 0, v.err.unknownIf(v.doubtful)
	}
	return decodeOffset(req, body)
}
