package barelog

import (
	"context"
	"errors"
	"sync"
)

// maxSessions is a quarter of what a partition keeps for all its clients.
const maxSessions = 256

// A pool holds the sessions of one partition's appends.
type pool struct {
	target target
	leases chan struct{} // one for each append in flight

	mu   sync.Mutex
	idle []*session // a stack, so that a server displaces the sessions that a burst has left over
}

func newPool(t target) *pool {
	return &pool{target: t, leases: make(chan struct{}, maxSessions)}
}

// append sends an append, and returns the offset of its first record. The router retries under one
// session and number. This loop takes another session only for an append that is not stored.
func (p *pool) append(ctx context.Context, req request) (uint64, error) {
	ctx, cancel := beginCall(ctx, p.target.timeout)
	defer cancel()
	if ctx.Err() != nil {
		return 0, canceled(ctx)
	}
	select {
	case p.leases <- struct{}{}:
		defer func() { <-p.leases }()
	case <-ctx.Done():
		return 0, outOfTime(ctx, errorf(ErrBusy, "the partition's other appends took up the deadline; use a producer"))
	}
	var pause backoff
	for s := p.take(); ; s = nil {
		var err error
		if s == nil {
			if s, err = openSession(ctx, p.target, false, p.take); err != nil {
				return 0, err
			}
		}
		// The number is spent first, so that a canceled append never lends its answer to the next.
		s.number++
		offset, err := p.target.askOffset(ctx, req.inSession(s.id, s.number))
		switch {
		case !endsSession(err):
			p.put(s)
			return offset, err
		case errors.Is(err, ErrUnknownOutcome):
			return 0, err
		case !pause.sleep(ctx):
			return 0, outOfTime(ctx, failure(err))
		}
	}
}

// take returns an idle session, or nil.
func (p *pool) take() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return s
}

func (p *pool) put(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
}

func (p *pool) isInUse() bool { return len(p.leases) > 0 }
