package barelog

import (
	"context"
	"errors"
	"math"
	"time"
)

// windowBytes holds further batches back while so many bytes await their answers.
const windowBytes = 16 << 20

// A sender takes a producer's batches to the primary, under an ordered session.
//
// The oldest batch is an ordinary call, with all its retries. Once that is stored, the others follow
// with one attempt each and without waiting. If one of those fails, it is the oldest, and all begins
// again.
type sender struct {
	target  target
	buffer  *buffer
	session *session // its number is that of the batch before the oldest
	pending []*batch // those that are taken and have no outcome, oldest first
	limit   int      // the largest batch that the server is not known to refuse
}

// A flight is the one attempt of a batch. Its result may be read once done is closed.
type flight struct {
	done   chan struct{}
	offset uint64
	err    error
}

func newSender(t target, b *buffer) *sender {
	return &sender{target: t, buffer: b, limit: math.MaxInt}
}

// run returns when the buffer is closed or a record has failed, and every record has its outcome.
// The buffer must be closed before ctx is canceled, with the error of the closer's context as cause.
func (s *sender) run(ctx context.Context) {
	for s.awaitBatch() {
		if err := s.storeOldest(ctx); err != nil {
			e := failure(err)
			if cause := context.Cause(ctx); cause != nil && e.Kind == ErrCanceled {
				e = errorf(ErrCanceled, "the producer's Close has stopped waiting: %v", cause).because(cause).unknownIf(e.unknown)
			}
			s.fail(e)
			break
		}
		s.stream(ctx)
	}
	s.endSession(ctx)
}

// awaitBatch reports whether a batch is pending, or else there will be none.
func (s *sender) awaitBatch() bool {
	for len(s.pending) == 0 {
		switch b, _, drained := s.buffer.take(false); {
		case drained:
			return false
		case b != nil:
			s.admit(b)
		default:
			<-s.buffer.changed
		}
	}
	return true
}

func (s *sender) admit(b *batch) { s.pending = append(s.pending, b.split(s.limit)...) }

func (s *sender) storeOldest(ctx context.Context) error {
	ctx, cancel := beginCall(ctx, s.target.timeout)
	defer cancel()
	var pause backoff
	for {
		if s.session == nil {
			opened, err := openSession(ctx, s.target, true, func() *session { return nil })
			if err != nil {
				return err
			}
			s.session = opened
		}
		oldest := s.pending[0]
		offset, err := s.target.askOffset(ctx, s.request(0))
		if err == nil {
			s.complete(offset)
			return nil
		}
		if oldest.doubtful || errors.Is(err, ErrUnknownOutcome) {
			return failure(err).unknownIf(true)
		}
		// The session stores no later batch without this one, so another session may take them all.
		for _, b := range s.pending {
			b.doubtful = false
		}
		switch {
		case endsSession(err):
			s.session = nil
			if !pause.sleep(ctx) {
				return outOfTime(ctx, failure(err))
			}
		case errors.Is(err, ErrTooLarge) && oldest.count > 1:
			whole := s.pending
			s.pending, s.limit = nil, len(oldest.body)/2
			for _, b := range whole {
				s.admit(b)
			}
			s.endSession(ctx)
		default:
			return err
		}
	}
}

// stream keeps the window full, until an attempt fails or the last batch is stored.
func (s *sender) stream(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var flights []*flight // of the first pending batches
	defer func() {
		cancel()
		for i, f := range flights {
			if <-f.done; f.err == nil || errors.Is(f.err, ErrUnknownOutcome) {
				s.pending[i].doubtful = true
			}
		}
	}()
	for bytes := 0; ; {
		var changed, landed <-chan struct{}
		var due <-chan time.Time
		if len(flights) < s.session.window && bytes < windowBytes {
			if next := len(flights); next < len(s.pending) {
				flights = append(flights, s.launch(ctx, s.request(next)))
				bytes += len(s.pending[next].body)
				continue
			}
			b, wait, drained := s.buffer.take(len(flights) > 0)
			switch {
			case b != nil:
				s.admit(b)
				continue
			case drained && len(flights) == 0:
				return
			case wait > 0:
				due = time.After(wait)
			}
			changed = s.buffer.changed
		}
		if len(flights) > 0 {
			landed = flights[0].done
		}
		select {
		case <-changed:
		case <-due:
		case <-landed:
			if flights[0].err != nil {
				return
			}
			bytes -= len(s.pending[0].body)
			s.complete(flights[0].offset)
			flights = flights[1:]
		}
	}
}

func (s *sender) launch(ctx context.Context, req request) *flight {
	f := &flight{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.offset, f.err = s.target.appendOnce(ctx, req)
	}()
	return f
}

// request is the append of the pending batch i.
func (s *sender) request(i int) request {
	return s.pending[i].request(s.target).inSession(s.session.id, s.session.number+1+uint64(i))
}

// complete takes note that the oldest batch is stored.
func (s *sender) complete(offset uint64) {
	oldest := s.pending[0]
	s.pending = s.pending[1:]
	s.session.number++
	s.buffer.release(len(oldest.body))
	oldest.resolve(offset, nil)
}

// fail ends the producer with the oldest batch's error.
func (s *sender) fail(err *Error) {
	batches := append(s.pending, s.buffer.fail(err)...)
	s.pending = nil
	batches[0].resolve(0, err)
	for _, b := range batches[1:] {
		b.resolve(0, err.consequence().unknownIf(b.doubtful))
	}
}

func (s *sender) endSession(ctx context.Context) {
	if s.session != nil {
		s.session.end(ctx, s.target)
		s.session = nil
	}
}
